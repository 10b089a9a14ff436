use std::fs;

use tempfile::TempDir;

use super::*;

fn directory(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::create_dir(directory.path().join("conf.d")).unwrap();
    for (name, content) in files {
        fs::write(directory.path().join(name), content).unwrap();
    }
    directory
}

fn load(system: &TempDir, variables: &[(&str, &str)]) -> Result<Config> {
    let env = &Environment::from_pairs(variables.iter().copied());
    Config::load_from(&Locations { system: system.path(), named_file: None, env })
}

#[test]
fn no_files_give_the_defaults() {
    assert_eq!(load(&directory(&[]), &[]).unwrap(), Config::default());
}

#[test]
fn conf_d_overrides_the_main_file_and_the_environment_overrides_both() {
    let system = directory(&[
        ("rabbitmq.conf", "heartbeat = 1\ndefault_user = file\ninclude more"),
        ("more", "channel_max = 7"),
        ("conf.d/20.conf", "heartbeat = 3"),
        ("conf.d/10.conf", "heartbeat = 2"),
        ("conf.d/30.conf.bak", "heartbeat = 4"),
        ("enabled_plugins", "[rabbitmq_mqtt]."),
    ]);
    let config = load(&system, &[("RABBITMQ_DEFAULT_USER", "env")]).unwrap();
    assert_eq!((config.amqp.heartbeat_seconds, config.amqp.channel_max), (3, 7));
    assert_eq!(config.access.default_user, "env");
    assert_eq!(config.enabled_plugins.unwrap(), ["rabbitmq_mqtt"]);
}

#[test]
fn the_extension_of_the_main_file_is_optional() {
    let system = directory(&[("mine.v2.conf", "heartbeat = 1")]);
    let stem = system.path().join("mine.v2");
    let config = load(&system, &[("RABBITMQ_CONFIG_FILE", stem.to_str().unwrap())]).unwrap();
    assert_eq!(config.amqp.heartbeat_seconds, 1);
}

#[test]
fn erlang_settings_and_circular_includes_are_refused_by_name() {
    let erlang = "[{rabbit, [{heartbeat, 1}]}].";
    for (name, content) in [
        ("advanced.config", erlang),
        ("rabbitmq.config", erlang),
        ("rabbitmq.conf", "include *.conf"),
    ] {
        assert!(load(&directory(&[(name, content)]), &[]).unwrap_err().to_string().contains(name));
    }
}
