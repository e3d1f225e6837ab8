//! The program `kubectl-tallyard`.

fn main() {}
