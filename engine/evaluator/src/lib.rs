//! Gradal's partial evaluator.
