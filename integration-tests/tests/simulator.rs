//! The simulator as another client of IBM's driver sees it.
