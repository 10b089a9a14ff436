//! Transfer, disposition and flow, read and written without allocating.

use warren_message::amqp10::{Encoder, Items, Value};

use super::{Fields, Kind, State, code, put_frame};
use crate::fault::Fault;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Transfer<'a> {
    pub(crate) handle: u32,
    /// Only the first frame of a delivery must have it.
    pub(crate) delivery_id: Option<u32>,
    pub(crate) message_format: u32,
    pub(crate) settled: bool,
    pub(crate) more: bool,
    pub(crate) transaction: Option<&'a [u8]>,
    pub(crate) aborted: bool,
}

impl<'a> Transfer<'a> {
    /// What [`Self::put`] writes.
    pub(crate) const LEN: usize = 25;

    #[inline(always)]
    pub(crate) fn read(fields: Items<'a>) -> Result<Self, Fault> {
        let mut fields = Fields(fields);
        let (handle, delivery_id) =
            (fields.number("handle")?, fields.optional_number("delivery-id")?);
        let _tag = fields.any()?;
        let message_format = fields.optional_number("message-format")?.unwrap_or(0);
        let (settled, more) = (fields.flag("settled")?, fields.flag("more")?);
        let mut transfer =
            Self { handle, delivery_id, message_format, settled, more, ..Self::default() };
        if fields.0.remaining() > 0 {
            let _settle_mode = fields.any()?;
            transfer.transaction = State::read(fields.any()?)?.transaction;
            let _resume = fields.any()?;
            transfer.aborted = fields.flag("aborted")?;
        }
        Ok(transfer)
    }

    /// Writes the performative of each frame of a delivery, whose id is also its tag.
    #[inline]
    pub(crate) fn put(out: &mut Vec<u8>, handle: u32, id: u32, settled: bool, more: bool) {
        let ([h0, h1, h2, h3], [a, b, c, d]) = (handle.to_be_bytes(), id.to_be_bytes());
        let flag = |is_set| if is_set { 0x41 } else { 0x42 };
        #[rustfmt::skip]
        let encoded: [u8; Transfer::LEN] = [
            0, 0x53, code::TRANSFER, 0xc0, Self::LEN as u8 - 5, 6,
            0x70, h0, h1, h2, h3,
            0x70, a, b, c, d,
            0xa0, 4, a, b, c, d,
            0x43, flag(settled), flag(more),
        ];
        out.extend_from_slice(&encoded);
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Disposition<'a> {
    pub(crate) is_receivers: bool,
    pub(crate) first: u32,
    pub(crate) last: u32,
    pub(crate) settled: bool,
    pub(crate) state: State<'a>,
}

impl<'a> Disposition<'a> {
    #[inline(always)]
    pub(crate) fn read(fields: Items<'a>) -> Result<Self, Fault> {
        let mut fields = Fields(fields);
        let (is_receivers, first) = (fields.flag("role")?, fields.number("first")?);
        let last = fields.optional_number("last")?.unwrap_or(first);
        let settled = fields.flag("settled")?;
        Ok(Self { is_receivers, first, last, settled, state: State::read(fields.any()?)? })
    }

    /// Settles deliveries, in the state that `put_state` writes.
    #[inline]
    pub(crate) fn put(
        out: &mut Vec<u8>,
        (channel, is_receivers): (u16, bool),
        (first, last): (u32, u32),
        put_state: impl FnOnce(&mut Encoder<'_>),
    ) {
        put_frame(out, Kind::Amqp, channel, |body| {
            body.described(code::DISPOSITION).list(|fields| {
                fields.value(Value::Bool(is_receivers));
                fields.value(Value::U32(first));
                fields.value(if last == first { Value::Null } else { Value::U32(last) });
                fields.value(Value::Bool(true));
                put_state(fields);
            });
        });
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Flow {
    pub(crate) next_incoming_id: Option<u32>,
    pub(crate) incoming_window: u32,
    pub(crate) next_outgoing_id: u32,
    pub(crate) outgoing_window: u32,
    pub(crate) link: Option<LinkFlow>,
    pub(crate) echo: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LinkFlow {
    pub(crate) handle: u32,
    pub(crate) delivery_count: u32,
    pub(crate) credit: Option<u32>,
    pub(crate) available: Option<u32>,
    pub(crate) drain: bool,
}

impl Flow {
    #[inline(always)]
    pub(crate) fn read(fields: Items<'_>) -> Result<Self, Fault> {
        let mut fields = Fields(fields);
        let next_incoming_id = fields.optional_number("next-incoming-id")?;
        let incoming_window = fields.number("incoming-window")?;
        let next_outgoing_id = fields.number("next-outgoing-id")?;
        let outgoing_window = fields.number("outgoing-window")?;
        let handle = fields.optional_number("handle")?;
        let delivery_count = fields.optional_number("delivery-count")?.unwrap_or(0);
        let credit = fields.optional_number("link-credit")?;
        let (available, drain) = (fields.optional_number("available")?, fields.flag("drain")?);
        let link =
            handle.map(|handle| LinkFlow { handle, delivery_count, credit, available, drain });
        let echo = fields.flag("echo")?;
        Ok(Self {
            next_incoming_id,
            incoming_window,
            next_outgoing_id,
            outgoing_window,
            link,
            echo,
        })
    }

    pub(crate) fn put(&self, out: &mut Vec<u8>, channel: u16) {
        let number = |number: Option<u32>| number.map_or(Value::Null, Value::U32);
        put_frame(out, Kind::Amqp, channel, |body| {
            body.described(code::FLOW).fields(&[
                number(self.next_incoming_id),
                Value::U32(self.incoming_window),
                Value::U32(self.next_outgoing_id),
                Value::U32(self.outgoing_window),
                number(self.link.map(|it| it.handle)),
                number(self.link.map(|it| it.delivery_count)),
                number(self.link.and_then(|it| it.credit)),
                number(self.link.and_then(|it| it.available)),
                self.link.map_or(Value::Null, |it| Value::Bool(it.drain)),
            ]);
        });
    }
}
