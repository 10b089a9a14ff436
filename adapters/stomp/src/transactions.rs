//! BEGIN, COMMIT and ABORT: a client's names for the transactions of its session.

use foldhash::HashMap;
use warren_broker::{Error, ErrorKind, Session, TransactionId};

use crate::codec::{Command, Frame};
use crate::destination::MAX_NAME_BYTES;
use crate::fault::Fault;
use crate::receipts::Receipts;

/// What the ids of receipts may take while they wait for their commits.
const MAX_HELD_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Transactions {
    open: HashMap<Box<[u8]>, Transaction>,
    held_bytes: usize,
}

struct Transaction {
    id: TransactionId,
    /// The receipt of a SEND says that its message is safe, so it waits for the commit.
    receipts: Vec<Box<[u8]>>,
}

impl Transactions {
    pub(crate) fn id(&self, name: &[u8]) -> Result<TransactionId, Fault> {
        self.open.get(name).map(|it| it.id).ok_or_else(|| unknown(name))
    }

    pub(crate) fn hold_receipt(&mut self, name: &[u8], receipt: &[u8]) -> Result<(), Fault> {
        self.open.get_mut(name).ok_or_else(|| unknown(name))?.receipts.push(receipt.into());
        self.held_bytes += held_bytes(receipt);
        if self.held_bytes > MAX_HELD_BYTES {
            let detail =
                format_args!("The receipts that await a commit exceed {MAX_HELD_BYTES} bytes");
            return Err(Fault::fatal("precondition_failed", detail));
        }
        Ok(())
    }

    /// Acts on a BEGIN, a COMMIT or an ABORT.
    pub(crate) async fn handle(
        &mut self,
        frame: Frame<'_>,
        receipts: &mut Receipts,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let name = frame.headers.get("transaction").ok_or_else(|| {
            let command = String::from_utf8_lossy(frame.name);
            let detail = format_args!("\"{command}\" must include a 'transaction' header\n");
            Fault::mistake("Missing transaction", detail)
        })?;
        match (frame.command, self.remove(&name)) {
            (Command::Begin, earlier) => {
                // As in RabbitMQ, a name that is in use starts afresh.
                earlier.map_or(Ok(()), |it| session.abort_transaction(it.id))?;
                self.begin(&name, session)
            }
            (Command::Commit, Some(transaction)) => transaction.commit(receipts, session).await,
            (_, Some(transaction)) => Ok(session.abort_transaction(transaction.id)?),
            (_, None) => Err(unknown(&name)),
        }
    }

    fn begin(&mut self, name: &[u8], session: &mut Session) -> Result<(), Fault> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Fault::header_too_long("transaction"));
        }
        let id = session.begin_transaction()?;
        self.open.insert(name.into(), Transaction { id, receipts: Vec::new() });
        Ok(())
    }

    fn remove(&mut self, name: &[u8]) -> Option<Transaction> {
        let transaction = self.open.remove(name)?;
        self.held_bytes -= transaction.receipts.iter().map(|it| held_bytes(it)).sum::<usize>();
        Some(transaction)
    }
}

impl Transaction {
    async fn commit(self, receipts: &mut Receipts, session: &mut Session) -> Result<(), Fault> {
        session.commit_transaction(self.id).await.map_err(|error| match error.kind {
            ErrorKind::PreconditionFailed => Error {
                text: "the transaction was aborted: one of its queues is full".into(),
                ..error
            },
            _ => error,
        })?;
        self.receipts.iter().for_each(|id| receipts.owe_when_stored(id, session));
        Ok(())
    }
}

fn held_bytes(receipt: &[u8]) -> usize {
    size_of::<Box<[u8]>>() + receipt.len()
}

fn unknown(name: &[u8]) -> Fault {
    let name = String::from_utf8_lossy(name);
    Fault::mistake("Bad transaction", format_args!("Invalid transaction identifier: \"{name}\"\n"))
}
