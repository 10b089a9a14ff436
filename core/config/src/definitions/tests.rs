use serde_json::json;

use super::*;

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
        (json!({"vhosts": [{"name": "v", "limits": {"max-queues": 1}}]}), "\"v\": limits"),
        (json!({"queues": [{"vhost": "/", "name": "q", "type": "quorum"}]}), "\"q\": type"),
        (
            json!({"permissions": [{"user": "a", "vhost": "/", "configure": "("}]}),
            "\"a\": configure",
        ),
        (json!({"policies": [{"name": "p"}]}), "definitions: policies"),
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
    assert_eq!(vhosts, [Vhost { name: "a".into() }, Vhost { name: "b".into() }]);
}
