//! Split, encode, train and diagnose.
