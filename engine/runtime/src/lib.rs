//! Call targets, tiers, deoptimization and fibers.
