//! Gradal's optimization passes.
