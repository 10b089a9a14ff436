//! Prints the key tables of `docs/configuration.md`.

fn main() {
    print!("{}", warren_config::key_reference());
}
