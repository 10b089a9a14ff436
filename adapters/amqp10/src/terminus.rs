//! The broker's end of a link: the queue or exchange that a source or target stands for. Each is
//! rewritten to say what the broker has made of it.

use std::sync::Arc;

use fe2o3_amqp_types::definitions::Fields;
use fe2o3_amqp_types::messaging::{
    DeleteOnClose, DistributionMode, LifetimePolicy, Source, Target, TerminusDurability,
    TerminusExpiryPolicy,
};
use warren_broker::{BindingSpec, DIRECT_REPLY_TO, Destination, ErrorKind, QueueSpec, Session};
use warren_message::amqp10::address::of_queue;

use crate::address::{Address, MANAGEMENT, Route};
use crate::fault::{Fault, INVALID_FIELD};
use crate::link::Node;

/// The capability by which a dynamic source asks for direct reply-to.
const VOLATILE_QUEUE: &str = "rabbitmq:volatile-queue";

/// Notes in `own_queue` a queue that it makes for this link alone.
pub(crate) async fn open_target(
    target: &mut Target,
    own_queue: &mut Option<Arc<str>>,
    core: &mut Session,
) -> Result<Node, Fault> {
    if target.dynamic {
        let queue = own_queue.insert(declare_own(core).await?);
        target.address = Some(of_queue(queue.as_bytes()));
        (target.durable, target.expiry_policy, target.timeout, target.dynamic_node_properties) =
            until_detach();
    }
    let address = match target.address.as_deref() {
        None => return Ok(Node::Relay),
        Some(MANAGEMENT) => return Ok(Node::Management),
        Some(address) => Address::parse(address)?,
    };
    match &address {
        Address::Queue(name) => drop(core.describe_queue(name).await?),
        Address::AnyQueue(name) => ensure_queue(name, &target.durable, core).await?,
        Address::Exchange(_) | Address::Subscription(_) => {}
    }
    let route = address.into_route().into_owned();
    core.check_may_publish_to(&route.exchange)?;
    Ok(Node::Route(route))
}

/// Returns the queue to consume from, and notes in `own_queue` one that it makes for this link.
pub(crate) async fn open_source(
    source: &mut Source,
    own_queue: &mut Option<Arc<str>>,
    core: &mut Session,
) -> Result<Arc<str>, Fault> {
    if source.dynamic {
        (source.durable, source.expiry_policy, source.timeout, source.dynamic_node_properties) =
            until_detach();
        source.distribution_mode = Some(DistributionMode::Move);
        if source.capabilities.iter().flat_map(|it| &it.0).any(|it| it.as_str() == VOLATILE_QUEUE) {
            return Ok(DIRECT_REPLY_TO.into());
        }
        let queue = own_queue.insert(declare_own(core).await?);
        source.address = Some(of_queue(queue.as_bytes()));
        return Ok(queue.clone());
    }
    let text = source.address.as_deref().unwrap_or_default();
    match Address::parse(text)? {
        Address::Queue(name) => Ok(name.into()),
        Address::AnyQueue(name) => {
            ensure_queue(&name, &source.durable, core).await.map(|()| name.into())
        }
        Address::Subscription(Route { exchange, key }) if !exchange.is_empty() => {
            core.inspect_exchange(&exchange).await?;
            let queue = own_queue.insert(declare_own(core).await?);
            let binding = BindingSpec {
                source: exchange.into(),
                destination: Destination::Queue(queue.clone()),
                key: key.unwrap_or_default().as_bytes().into(),
                levels: None,
                arguments: Default::default(),
            };
            core.bind(binding).await?;
            Ok(queue.clone())
        }
        _ => Err(INVALID_FIELD.because(format_args!("cannot receive from the address '{text}'"))),
    }
}

/// What a dynamic terminus says of its life.
fn until_detach() -> (TerminusDurability, TerminusExpiryPolicy, u32, Option<Fields>) {
    let lifetime = LifetimePolicy::from(DeleteOnClose {});
    (TerminusDurability::None, TerminusExpiryPolicy::LinkDetach, 0, Some(lifetime.into()))
}

async fn declare_own(core: &mut Session) -> Result<Arc<str>, Fault> {
    Ok(core.declare_queue(QueueSpec { exclusive: true, ..QueueSpec::default() }).await?.name)
}

/// A queue that exists is taken as it is.
async fn ensure_queue(
    name: &str,
    asked: &TerminusDurability,
    core: &mut Session,
) -> Result<(), Fault> {
    if core.describe_queue(name).await.is_err_and(|error| error.kind == ErrorKind::NotFound) {
        let durable = *asked != TerminusDurability::None;
        core.declare_queue(QueueSpec { name: name.into(), durable, ..QueueSpec::default() })
            .await?;
    }
    Ok(())
}
