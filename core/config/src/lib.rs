//! RabbitMQ's configuration files, environment and definitions.
