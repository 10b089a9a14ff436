//! Frames and methods as bytes. Reading borrows from the input, and writing appends to the output.

mod frame;
mod method;
mod reply;
#[cfg(test)]
mod tests;

pub(crate) use frame::{
    BODY, CONTENT_HEADER, ContentHeader, FRAME_END, FRAME_OVERHEAD, FrameHead, HEARTBEAT,
    HEARTBEAT_FRAME, METHOD, PROTOCOL_HEADER,
};
pub(crate) use method::{Bind, Method, MethodId, Publish, Undecodable};
pub(crate) use reply::{Reply, put_content, put_deliver};
