//! Lifting column functions over the other data forms.
