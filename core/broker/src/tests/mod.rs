//! The broker through its public API, on a simulated disk and a clock that the tests move.

mod atomicity;
mod dead_letters;
mod delays;
mod generate;
mod limits;
mod model;
mod node;
mod paging;
mod scenario;
mod topics;
