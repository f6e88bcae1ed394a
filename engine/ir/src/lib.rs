//! Gradal's SSA intermediate representation.
