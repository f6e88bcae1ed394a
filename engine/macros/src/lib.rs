//! Gradal's capture macros and layout derives.
