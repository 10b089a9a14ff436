//! The codec against amq-protocol, which is generated from the specification.

mod methods;
mod replies;

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::{AMQPValue, FieldTable};
use warren_message::table::{TableBuf, Value};

/// One of the oracle's methods. The fields that are not named are zero or empty.
macro_rules! oracle {
    ($class:ident, $module:ident::$method:ident $(, $field:ident: $value:expr)*) => {{
        use amq_protocol::protocol::{AMQPClass, $module};
        #[allow(unused_mut)]
        let mut method = $module::$method::default();
        $(method.$field = $value;)*
        AMQPClass::$class($module::AMQPMethod::$method(method))
    }};
}
use oracle;

fn encode(frame: &AMQPFrame) -> Vec<u8> {
    gen_frame(frame)(WriteContext::from(Vec::new())).unwrap().write
}

fn channel_for(method: &AMQPClass) -> u16 {
    if matches!(method, AMQPClass::Connection(_)) { 0 } else { 0x0102 }
}

fn method_frame(method: AMQPClass) -> Vec<u8> {
    encode(&AMQPFrame::Method(channel_for(&method), method))
}

/// One table, in each side's form.
fn tables() -> (TableBuf, FieldTable) {
    let mut theirs = FieldTable::default();
    theirs.insert("count".into(), AMQPValue::LongLongInt(-7));
    theirs.insert("name".into(), AMQPValue::LongString("text".into()));
    (TableBuf::default().with("count", Value::I64(-7)).with("name", "text"), theirs)
}
