//! Gradal's machine code generator and code cache.
