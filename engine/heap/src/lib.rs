//! Gradal's generational heap.
