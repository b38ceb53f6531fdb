//! The kernels layer.
