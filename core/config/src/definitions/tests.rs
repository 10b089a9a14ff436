use serde_json::json;

use super::*;
use crate::ApplyTo;

fn parse(file: &Value) -> Definitions {
    Definitions::parse(&file.to_string()).unwrap()
}

#[test]
fn an_export_loads_without_warnings_and_survives_serde() {
    let definitions = parse(&json!({
        "rabbit_version": "4.2.5",
        "vhosts": [{"name": "/", "limits": [], "metadata": {"default_queue_type": "classic"}}],
        "users": [{"name": "a", "password_hash": "", "tags": [], "limits": {}}],
        "global_parameters": [{"name": "cluster_tags", "value": []}],
        "policies": [],
        "exchanges": [{"vhost": "/", "name": "x", "type": "topic"}],
        "queues": [{"vhost": "/", "name": "q", "type": "classic", "arguments": []}],
        "bindings": [{"vhost": "/", "source": "x", "destination": "q", "destination_type": "queue"}],
    }));
    assert!(definitions.warnings.is_empty());
    assert_eq!(definitions.users[0].secret, Secret::None);
    assert!(definitions.queues[0].durable);
    assert_eq!(serde_json::from_value::<Definitions>(json!(definitions)).unwrap(), definitions);
}

#[test]
fn an_old_export_has_tags_in_one_string_and_names_no_algorithm() {
    let user = json!({"name": "a", "password_hash": "A".repeat(27) + "=", "tags": "x, y"});
    let user = &parse(&json!({"users": [user]})).users[0];
    assert_eq!(user.tags, ["x", "y"]);
    assert_eq!(user.secret, Secret::Hash { bytes: vec![0; 20], algorithm: HashAlgorithm::Md5 });
}

#[test]
fn errors_name_the_object_and_the_field() {
    for (file, place) in [
        (json!({"users": [{"name": "a", "password_hash": "placeholder"}]}), "\"a\": password_hash"),
        (json!({"vhosts": [{"name": "v", "limits": {"max-channels": 1}}]}), "\"v\": limits"),
        (json!({"queues": [{"vhost": "/", "name": "q", "type": "lazy"}]}), "\"q\": type"),
        (
            json!({"permissions": [{"user": "a", "vhost": "/", "configure": "("}]}),
            "\"a\": configure",
        ),
        (json!({"policies": [{"name": "p", "vhost": "/"}]}), "\"p\": pattern"),
        (json!({"parameters": [{"name": "s", "component": "shovel"}]}), "\"s\": component"),
    ] {
        let message = Definitions::parse(&file.to_string()).unwrap_err().to_string();
        assert!(message.contains(place), "{message}");
    }
}

#[test]
fn an_unknown_field_warns() {
    let warnings = parse(&json!({"users": [{"name": "a", "pasword": "hunter2"}]})).warnings;
    assert!(warnings[0].contains("pasword") && !warnings[0].contains("hunter2"));
}

#[test]
fn a_directory_loads_in_order_of_name() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["b", "a", ".hidden"] {
        let file = format!("\u{feff}{}", json!({"vhosts": [{"name": name}]}));
        std::fs::write(directory.path().join(name), file).unwrap();
    }
    let vhosts = Definitions::load(directory.path()).unwrap().vhosts;
    assert_eq!(vhosts.iter().map(|vhost| &vhost.name).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn policies_come_from_their_section_and_operator_policies_from_parameters() {
    let definitions = parse(&json!({
        "policies": [{"vhost": "/", "name": "p", "pattern": "", "definition": {"expires": 1}}],
        "parameters": [{"vhost": "v", "name": "o", "component": "operator_policy", "value": {
            "pattern": "^q", "apply-to": "quorum_queues", "priority": -2,
            "definition": [["expires", 1]],
        }}],
    }));
    let [operator, plain] = &definitions.policies[..] else { panic!("expected two policies") };
    let summary = |p: &VhostPolicy| (p.is_operator, p.policy.apply_to, p.policy.priority);
    assert_eq!(summary(operator), (true, ApplyTo::QuorumQueues, -2));
    assert_eq!(summary(plain), (false, ApplyTo::All, 0));
    assert_eq!(operator.policy.definition, plain.policy.definition);
    assert!(definitions.warnings.is_empty());
}

#[test]
fn a_vhosts_limits_are_read_in_every_form_and_the_parameter_wins() {
    let definitions = parse(&json!({
        "vhosts": [
            {"name": "a", "limits": {"max-queues": 1}},
            {"name": "b", "limits": [["max-queues", 2]]},
            {"name": "c", "limits": {"max-queues": 9}},
            {"name": "d", "limits": []},
        ],
        "parameters": [
            {"vhost": "c", "name": "limits", "component": "vhost-limits", "value": {"max-queues": 3}},
        ],
    }));
    let read: Vec<_> =
        definitions.vhost_limits.iter().map(|(v, limits)| (&**v, limits.queues)).collect();
    assert_eq!(read, [("a", Some(1)), ("b", Some(2)), ("c", Some(3))]);
}

#[test]
fn users_keep_their_limits_and_topic_permissions_may_hold_variables() {
    let definitions = parse(&json!({
        "users": [{"name": "a", "limits": {"max-channels": 4}}],
        "topic_permissions": [
            {"user": "a", "vhost": "/", "exchange": "x", "write": "^{username}-.*", "read": "{vhost}"},
        ],
    }));
    assert_eq!(definitions.users[0].limits.channels, Some(4));
    assert_eq!(definitions.topic_permissions[0].write, "^{username}-.*");
}

#[test]
fn a_vhosts_metadata_is_read_from_either_place() {
    let fields = json!({"name": "v", "description": "d", "default_queue_type": "undefined",
        "metadata": {"tags": ["t"], "default_queue_type": "quorum"}});
    let metadata = VhostMetadata {
        description: "d".into(),
        tags: vec!["t".into()],
        default_queue_type: Some(QueueType::Quorum),
    };
    assert_eq!(parse(&json!({"vhosts": [fields]})).vhosts[0].metadata, metadata);
}

#[test]
fn a_queues_type_becomes_its_argument_unless_it_has_one() {
    let definitions = parse(&json!({"queues": [
        {"vhost": "/", "name": "a", "type": "quorum"},
        {"vhost": "/", "name": "b", "type": "classic", "arguments": {"x-queue-type": "quorum"}},
        {"vhost": "/", "name": "c"},
    ]}));
    let types: Vec<_> =
        definitions.queues.iter().map(|q| q.arguments.get("x-queue-type")).collect();
    assert_eq!(json!(types), json!(["quorum", "quorum", null]));
}
