//! kdb+'s IPC format, in which processes call one another and a tickerplant keeps its log.

mod encode;
mod frame;
mod object;
mod update;

pub use encode::{Encoded, batch};
pub use frame::{Kind, MAX_MESSAGE, Message};
pub use object::{Object, Unreadable};
pub use update::{Binder, Calls, Gathered, Update, callback_of};

/// The types' numbers. An atom's is the negative of its vector's.
mod code {
    pub const LIST: u8 = 0;
    pub const BOOLEAN: u8 = 1;
    pub const GUID: u8 = 2;
    pub const BYTE: u8 = 4;
    pub const SHORT: u8 = 5;
    pub const INT: u8 = 6;
    pub const LONG: u8 = 7;
    pub const REAL: u8 = 8;
    pub const FLOAT: u8 = 9;
    pub const CHAR: u8 = 10;
    pub const SYMBOL: u8 = 11;
    pub const TIMESTAMP: u8 = 12;
    pub const MONTH: u8 = 13;
    pub const DATE: u8 = 14;
    pub const DATETIME: u8 = 15;
    pub const TIMESPAN: u8 = 16;
    pub const MINUTE: u8 = 17;
    pub const SECOND: u8 = 18;
    pub const TIME: u8 = 19;
    pub const TABLE: u8 = 98;
    pub const DICTIONARY: u8 = 99;
    pub const FIRST_FUNCTION: u8 = 100;
    pub const IDENTITY: u8 = 101;
    pub const LAST_FUNCTION: u8 = 112;
    pub const SORTED_DICTIONARY: u8 = 127;
    pub const ERROR: u8 = 128;
}

/// kdb+ counts from 2000-01-01, which is this many days after 1970's first.
const EPOCH_DAYS: i64 = 10_957;
const DAY: i64 = 86_400_000_000_000;
