//! A session: its windows, and what waits because the client's window is shut.

use std::collections::VecDeque;

use foldhash::HashMap;
use warren_broker::ChannelId;
use warren_message::Message;
use warren_message::amqp10::Value;
use warren_net::Output;

use crate::codec::{Flow, Kind, LinkFlow, Transfer, code, finish_frame, put_frame, start_frame};
use crate::fault::{Failure, UNATTACHED_HANDLE};
use crate::unsettled::{Sent, Unsettled};

/// Back-pressure is the socket's job, so the client is offered a window that never holds it up.
const WINDOW: u32 = 1 << 20;

/// A frame's head and a transfer.
const TRANSFER_BYTES: usize = 8 + Transfer::LEN;

/// By channel. The broker answers each begin on the client's own.
#[derive(Default)]
pub(crate) struct Sessions(Vec<Option<Box<Session>>>);

impl Sessions {
    #[inline]
    pub(crate) fn get(&mut self, channel: u16) -> Option<&mut Session> {
        self.0.get_mut(usize::from(channel))?.as_deref_mut()
    }

    /// The session of a link, or of a frame that was checked on its way in.
    #[inline]
    pub(crate) fn known(&mut self, channel: u16) -> &mut Session {
        self.get(channel).expect("a session outlives its links")
    }

    pub(crate) fn set(&mut self, channel: u16, session: Option<Session>) {
        let at = usize::from(channel);
        self.0.resize_with(self.0.len().max(at + 1), || None);
        self.0[at] = session.map(Box::new);
    }
}

pub(crate) struct Session {
    pub(crate) handle_max: u32,
    pub(crate) channel: u16,
    /// The broker has ended it, and discards all until the client agrees.
    pub(crate) is_ending: bool,
    /// The broker answers each attach with the client's own handle.
    pub(crate) links: HashMap<u32, ChannelId>,
    pub(crate) unsettled: Unsettled,
    /// The id of the client's last delivery, counted on past 32 bits.
    last_delivery_id: u64,
    next_incoming_id: u32,
    incoming_window: u32,
    next_outgoing_id: u32,
    clients_window: u32,
    frame_max: usize,
    backlog: VecDeque<Waiting>,
}

enum Waiting {
    Delivery(Outgoing),
    /// It counts the deliveries before it, so it must not overtake them.
    Flow(LinkFlow),
}

/// A delivery that takes more than one frame, or has to wait.
struct Outgoing {
    handle: u32,
    sent: Option<Sent>,
    /// It gets one with its first frame, since ids must have no gaps.
    id: Option<u32>,
    head: Vec<u8>,
    /// Its body follows `head`.
    message: Option<Message>,
    done_bytes: usize,
}

/// A message that is larger than its receiver allows, with its size.
pub(crate) struct TooLarge(pub(crate) usize);

impl Session {
    /// Answers the client's begin.
    pub(crate) fn begin(
        channel: u16,
        (next_incoming_id, clients_window): (u32, u32),
        (frame_max, handle_max): (usize, u32),
        output: &mut Output,
    ) -> Self {
        put_frame(output.bytes(), Kind::Amqp, channel, |body| {
            let [first_id, window, handle_max] = [0, WINDOW, handle_max].map(Value::U32);
            let fields = [Value::U16(channel), first_id, window, window, handle_max];
            body.described(code::BEGIN).fields(&fields);
        });
        Self {
            channel,
            handle_max,
            is_ending: false,
            links: HashMap::default(),
            unsettled: Unsettled::default(),
            last_delivery_id: 0,
            next_incoming_id,
            incoming_window: WINDOW,
            next_outgoing_id: 0,
            clients_window,
            frame_max,
            backlog: VecDeque::new(),
        }
    }

    #[inline]
    pub(crate) fn link(&self, handle: u32) -> Result<ChannelId, Failure> {
        self.links.get(&handle).copied().ok_or_else(|| {
            let fault = UNATTACHED_HANDLE.because(format_args!("no link has the handle {handle}"));
            Failure::Session(self.channel, fault)
        })
    }

    /// Counts a frame from the client, and keeps its window open.
    #[inline]
    pub(crate) fn count_transfer(&mut self, output: &mut Output) {
        self.next_incoming_id = self.next_incoming_id.wrapping_add(1);
        self.incoming_window -= 1;
        if self.incoming_window <= WINDOW / 2 {
            self.put_flow(None, output);
        }
    }

    /// A number that rises with each of the client's deliveries, and whose low bits are its id.
    #[inline]
    pub(crate) fn widen(&mut self, delivery_id: u32) -> u64 {
        self.last_delivery_id += u64::from(delivery_id.wrapping_sub(self.last_delivery_id as u32));
        self.last_delivery_id
    }

    pub(crate) fn put_flow(&mut self, link: Option<LinkFlow>, output: &mut Output) {
        self.incoming_window = WINDOW;
        let flow = Flow {
            next_incoming_id: Some(self.next_incoming_id),
            incoming_window: WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: WINDOW,
            link,
            echo: false,
        };
        flow.put(output.bytes(), self.channel);
    }

    /// Sends the flow of a link on which the broker is the sender, behind its deliveries.
    pub(crate) fn send_flow(&mut self, flow: LinkFlow, output: &mut Output) {
        // A client that asks again and again with its window shut must not fill the memory.
        let repeats =
            |last: &mut Waiting| matches!(last, Waiting::Flow(it) if it.handle == flow.handle);
        self.backlog.pop_back_if(repeats);
        self.backlog.push_back(Waiting::Flow(flow));
        self.send_backlog(output);
    }

    /// Takes the client's window from its flow, and sends what that has room for.
    #[inline]
    pub(crate) fn update_window(&mut self, flow: &Flow, output: &mut Output) {
        let on_the_way = self.next_outgoing_id.wrapping_sub(flow.next_incoming_id.unwrap_or(0));
        self.clients_window = flow.incoming_window.saturating_sub(on_the_way);
        self.send_backlog(output);
    }

    /// Whether deliveries wait for the client to open its window.
    #[inline]
    pub(crate) fn is_stalled(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Sends what `put_head` writes, and behind it the body of the message that it returns.
    #[inline]
    pub(crate) fn send<'m>(
        &mut self,
        (handle, sent, max_bytes): (u32, Option<Sent>, usize),
        output: &mut Output,
        put_head: impl FnOnce(&mut Vec<u8>) -> Option<&'m Message>,
    ) -> Result<(), TooLarge> {
        let out = output.bytes();
        let start = start_frame(out, Kind::Amqp, self.channel);
        Transfer::put(out, handle, self.unsettled.next_id(), sent.is_none(), false);
        let message = put_head(out);
        let body_len = message.map_or(0, |it| it.body().len());
        let len = out.len() - start - TRANSFER_BYTES + body_len;
        if len > max_bytes {
            out.truncate(start);
            return Err(TooLarge(len));
        }
        if TRANSFER_BYTES + len <= self.frame_max && self.clients_window > 0 {
            finish_frame(out, start, body_len);
            message.inspect(|message| output.put_body(message, 0..body_len));
            self.unsettled.add(sent);
            self.count_frame();
            return Ok(());
        }
        let (head, message) = (out[start + TRANSFER_BYTES..].to_vec(), message.cloned());
        out.truncate(start);
        let outgoing = Outgoing { handle, sent, id: None, head, message, done_bytes: 0 };
        self.backlog.push_back(Waiting::Delivery(outgoing));
        self.send_backlog(output);
        Ok(())
    }

    /// Drops all that belongs to a link which has ended.
    pub(crate) fn forget(&mut self, handle: u32, link: ChannelId, output: &mut Output) {
        self.unsettled.retain(|sent| sent.link != link);
        self.backlog.retain(|waiting| match waiting {
            Waiting::Delivery(outgoing) => outgoing.handle != handle,
            Waiting::Flow(flow) => flow.handle != handle,
        });
        if !self.is_ending {
            self.send_backlog(output);
        }
    }

    /// Leaves the backlog empty unless the window is shut.
    fn send_backlog(&mut self, output: &mut Output) {
        while let Some(waiting) = self.backlog.pop_front() {
            match waiting {
                Waiting::Flow(flow) => self.put_flow(Some(flow), output),
                Waiting::Delivery(mut outgoing) => loop {
                    if self.clients_window == 0 {
                        return self.backlog.push_front(Waiting::Delivery(outgoing));
                    } else if !self.send_part(&mut outgoing, output) {
                        break;
                    }
                },
            }
        }
    }

    /// Sends one frame, and tells whether more must follow.
    fn send_part(&mut self, outgoing: &mut Outgoing, output: &mut Output) -> bool {
        let Outgoing { handle, sent, id, head, message, done_bytes } = outgoing;
        let id = *id.get_or_insert_with(|| self.unsettled.add(*sent));
        let len = head.len() + message.as_ref().map_or(0, |it| it.body().len());
        let (from, to) = (*done_bytes, len.min(*done_bytes + self.frame_max - TRANSFER_BYTES));
        let of_body = from.saturating_sub(head.len())..to.saturating_sub(head.len());
        let out = output.bytes();
        let start = start_frame(out, Kind::Amqp, self.channel);
        Transfer::put(out, *handle, id, sent.is_none(), to < len);
        out.extend_from_slice(&head[from.min(head.len())..to.min(head.len())]);
        finish_frame(out, start, of_body.len());
        message.as_ref().inspect(|message| output.put_body(message, of_body));
        *done_bytes = to;
        self.count_frame();
        to < len
    }

    #[inline]
    fn count_frame(&mut self) {
        self.next_outgoing_id = self.next_outgoing_id.wrapping_add(1);
        self.clients_window -= 1;
    }
}
