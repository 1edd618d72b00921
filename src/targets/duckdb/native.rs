//! DuckDB's objects, safe to use. Each owns its handle, and no slice or string outlives the object that it lies in.

use std::ffi::{CStr, CString, c_char};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::error;
use super::library::{Api, Handle, RawResult, State};
use super::offer::{self, Offer};
use super::staging::Rows;
use super::vector::Output;
use crate::model::{Error, Result};

fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::usage("a name or a setting holds a zero byte").help("remove it"))
}

/// # Safety
/// `message` is null or a C string.
unsafe fn failure(message: *const c_char) -> Error {
    match message.is_null() {
        true => Error::internal("DuckDB failed without a message"),
        false => error::classify(&unsafe { CStr::from_ptr(message) }.to_string_lossy()),
    }
}

/// An instance of DuckDB, with no file of its own.
pub struct Database {
    api: &'static Api,
    handle: Handle,
}

// SAFETY: an instance is made to be shared between threads.
unsafe impl Send for Database {}
unsafe impl Sync for Database {}

impl Database {
    pub fn open(api: &'static Api, settings: &[(&str, String)]) -> Result<Arc<Self>> {
        let texts = settings.iter().map(|(name, value)| Ok((c_text(name)?, c_text(value)?)));
        let settings = texts.collect::<Result<Vec<_>>>()?;
        let (mut config, mut handle, mut message) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the config and the message are freed once, after their last use. A null path is memory.
        unsafe {
            let opened = (api.create_config)(&mut config) == 0
                && settings.iter().all(|(name, value)| (api.set_config)(config, name.as_ptr(), value.as_ptr()) == 0)
                && (api.open_ext)(null(), &mut handle, config, &mut message) == 0;
            let outcome = if opened { Ok(Arc::new(Self { api, handle })) } else { Err(failure(message)) };
            (api.free)(message.cast());
            (api.destroy_config)(&mut config);
            let database = outcome?;
            offer::register(api, database.connect()?.handle).map(|()| database)
        }
    }

    pub fn connect(self: &Arc<Self>) -> Result<Connection> {
        let mut handle = null_mut();
        // SAFETY: the database is open.
        if unsafe { (self.api.connect)(self.handle, &mut handle) } != 0 {
            return Err(Error::internal("DuckDB refuses a connection"));
        }
        Ok(Connection { api: self.api, handle, _database: self.clone() })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // SAFETY: every connection holds the database, so none is left.
        unsafe { (self.api.close)(&mut self.handle) }
    }
}

pub struct Connection {
    api: &'static Api,
    handle: Handle,
    _database: Arc<Database>,
}

// SAFETY: DuckDB locks a connection for each call.
unsafe impl Send for Connection {}
unsafe impl Sync for Connection {}

impl Connection {
    pub fn execute(&self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    /// As `execute`, and counts the rows that changed.
    pub fn change(&self, sql: &str) -> Result<u64> {
        let mut answer = self.query(sql)?;
        // SAFETY: the result is valid.
        Ok(unsafe { (self.api.rows_changed)(&mut answer.raw) })
    }

    fn query(&self, sql: &str) -> Result<Answer<'_>> {
        let (sql, mut answer) = (c_text(sql)?, Answer { connection: self, raw: RawResult::default() });
        // SAFETY: the answer owns the result, whether or not the query fails.
        let state = unsafe { (self.api.query)(self.handle, sql.as_ptr(), &mut answer.raw) };
        answer.unless_failed(state)
    }

    /// The few rows of a query, with each value as text and NULL as an empty one.
    pub fn texts<const N: usize>(&self, query: &str) -> Result<Vec<[String; N]>> {
        let mut answer = self.query(&format!("SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query})"))?;
        let mut rows = Vec::new();
        while let Some(chunk) = answer.next_chunk()? {
            let columns: [Output<'_>; N] =
                chunk.columns().try_into().map_err(|_| Error::internal("a catalog query has other columns"))?;
            let text = |column: &Output<'_>, row| String::from_utf8_lossy(column.get(row).unwrap_or_default()).into();
            rows.extend((0..chunk.rows()).map(|row| columns.each_ref().map(|column| text(column, row))));
        }
        Ok(rows)
    }

    /// Runs a query whose rows are made as they are fetched.
    pub fn stream(&self, query: &str) -> Result<Answer<'_>> {
        let (api, query, mut statement) = (self.api, c_text(query)?, null_mut());
        let mut answer = Answer { connection: self, raw: RawResult::default() };
        // SAFETY: the statement is destroyed once, after its message is copied. The result does not need it.
        unsafe {
            let state = match (api.prepare)(self.handle, query.as_ptr(), &mut statement) {
                0 => Ok((api.execute_prepared_streaming)(statement, &mut answer.raw)),
                _ => Err(failure((api.prepare_error)(statement))),
            };
            (api.destroy_prepare)(&mut statement);
            answer.unless_failed(state?)
        }
    }

    /// Lets statements read `rows` by the offer's number. They get the column names and types of `pattern`, a query.
    pub fn offer(&self, pattern: &str, rows: Rows) -> Result<Offer> {
        let mut answer = self.query(pattern)?;
        // SAFETY: the result is valid, and of this library.
        Ok(unsafe { Offer::new(self.api, &mut answer.raw, rows) })
    }

    /// Stops the statement that is running, if any is.
    pub fn interrupt(&self) {
        // SAFETY: this call is made for other threads.
        unsafe { (self.api.interrupt)(self.handle) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: answers borrow the connection, so none is left.
        unsafe { (self.api.disconnect)(&mut self.handle) }
    }
}

pub struct Answer<'a> {
    connection: &'a Connection,
    raw: RawResult,
}

impl Answer<'_> {
    fn unless_failed(mut self, state: State) -> Result<Self> {
        // SAFETY: the message lives as long as the result.
        if state == 0 { Ok(self) } else { Err(unsafe { failure((self.connection.api.result_error)(&mut self.raw)) }) }
    }

    pub fn next_chunk(&mut self) -> Result<Option<Chunk<'_>>> {
        let api = self.connection.api;
        // SAFETY: the result is valid. A stream that fails ends like any other, but for its message.
        unsafe {
            let handle = (api.fetch_chunk)(self.raw);
            if !handle.is_null() {
                return Ok(Some(Chunk { api, handle, _answer: PhantomData }));
            }
            let message = (api.result_error)(&mut self.raw);
            if message.is_null() { Ok(None) } else { Err(failure(message)) }
        }
    }
}

impl Drop for Answer<'_> {
    fn drop(&mut self) {
        // SAFETY: a result of zeros may be destroyed too.
        unsafe { (self.connection.api.destroy_result)(&mut self.raw) }
    }
}

/// Some rows of an answer, by column.
pub struct Chunk<'a> {
    api: &'static Api,
    handle: Handle,
    _answer: PhantomData<&'a ()>,
}

impl Chunk<'_> {
    pub fn rows(&self) -> usize {
        // SAFETY: the chunk is alive.
        unsafe { (self.api.data_chunk_get_size)(self.handle) as usize }
    }

    pub fn columns(&self) -> Vec<Output<'_>> {
        let (api, rows) = (self.api, self.rows());
        // SAFETY: the chunk is alive, and a fetched one has flat vectors.
        unsafe {
            let column = |index| Output::new(api, (api.data_chunk_get_vector)(self.handle, index), rows);
            (0..(api.data_chunk_get_column_count)(self.handle)).map(column).collect()
        }
    }
}

impl Drop for Chunk<'_> {
    fn drop(&mut self) {
        // SAFETY: its columns borrow it, so none is left.
        unsafe { (self.api.destroy_data_chunk)(&mut self.handle) }
    }
}
