//! Runs programs on Gradal.
