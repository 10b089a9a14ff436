//! Vhosts, access, exchanges, routing and queues.
