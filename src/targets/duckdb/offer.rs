//! The table function `sm_stage(NUMBER)`, through which DuckDB's threads read staged rows straight into their vectors.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::library::{self, Api, Handle, RawResult};
use super::staging::{GROUP_ROWS, Reader, Rows};
use super::vector::Input;
use crate::model::{Error, Result};

const BIGINT: u32 = 5;

/// Rows that statements can read by their number, until this is dropped.
pub struct Offer {
    pub number: i64,
}

struct Table {
    api: &'static Api,
    /// Each column's name and type.
    columns: Vec<(CString, Handle)>,
    rows: Rows,
}

// SAFETY: the types are only read, until they are destroyed with the table.
unsafe impl Send for Table {}
unsafe impl Sync for Table {}

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: DuckDB has copies of those that it uses.
        self.columns.iter_mut().for_each(|(_, ty)| unsafe { (self.api.destroy_logical_type)(ty) });
    }
}

fn offers() -> MutexGuard<'static, BTreeMap<i64, Arc<Table>>> {
    static OFFERS: Mutex<BTreeMap<i64, Arc<Table>>> = Mutex::new(BTreeMap::new());
    OFFERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Offer {
    /// # Safety
    /// `pattern` is a valid result of this library. Its columns are those of the offer.
    pub unsafe fn new(api: &'static Api, pattern: &mut RawResult, rows: Rows) -> Self {
        static NEXT: AtomicI64 = AtomicI64::new(0);
        let column = |index| unsafe {
            (CStr::from_ptr((api.column_name)(pattern, index)).to_owned(), (api.column_logical_type)(pattern, index))
        };
        let columns = (0..rows.width() as u64).map(column).collect();
        let number = NEXT.fetch_add(1, Relaxed);
        offers().insert(number, Arc::new(Table { api, columns, rows }));
        Self { number }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        offers().remove(&self.number);
    }
}

/// One pass over a table, which several threads share.
struct Pass {
    table: Arc<Table>,
    /// Those that the statement uses.
    columns: Vec<usize>,
    next_group: AtomicUsize,
}

/// Gives the function to every connection of this one's instance.
///
/// # Safety
/// `connection` is open, and of this library.
pub unsafe fn register(api: &'static Api, connection: Handle) -> Result<()> {
    unsafe {
        let (mut function, mut number) = ((api.create_table_function)(), (api.create_logical_type)(BIGINT));
        (api.table_function_set_name)(function, c"sm_stage".as_ptr());
        (api.table_function_add_parameter)(function, number);
        (api.table_function_supports_projection_pushdown)(function, true);
        (api.table_function_set_bind)(function, bind);
        (api.table_function_set_init)(function, start_pass);
        (api.table_function_set_local_init)(function, start_thread);
        (api.table_function_set_function)(function, next_rows);
        let state = (api.register_table_function)(connection, function);
        (api.destroy_logical_type)(&mut number);
        (api.destroy_table_function)(&mut function);
        if state == 0 { Ok(()) } else { Err(Error::internal("DuckDB refuses our table function")) }
    }
}

fn hand_over<T: Send>(value: T) -> Handle {
    Box::into_raw(Box::new(value)).cast()
}

/// # Safety
/// `value` is a `T` from [`hand_over`], and is not used again.
unsafe extern "C" fn free<T>(value: Handle) {
    drop(unsafe { Box::from_raw(value.cast::<T>()) });
}

// SAFETY of the four callbacks: DuckDB calls them in this order with a valid `info`, and gives each what the earlier
// ones have handed over. A reader belongs to one thread.

unsafe extern "C" fn bind(info: Handle) {
    let Some(api) = library::loaded() else { return };
    unsafe {
        let mut number = (api.bind_get_parameter)(info, 0);
        let table = offers().get(&(api.get_int64)(number)).cloned();
        (api.destroy_value)(&mut number);
        let Some(table) = table else { return (api.bind_set_error)(info, c"no such stage".as_ptr()) };
        table.columns.iter().for_each(|(name, ty)| (api.bind_add_result_column)(info, name.as_ptr(), *ty));
        (api.bind_set_cardinality)(info, table.rows.count(), true);
        (api.bind_set_bind_data)(info, hand_over(table), free::<Arc<Table>>);
    }
}

unsafe extern "C" fn start_pass(info: Handle) {
    let Some(api) = library::loaded() else { return };
    unsafe {
        let table = (*(api.init_get_bind_data)(info).cast::<Arc<Table>>()).clone();
        let columns = (0..(api.init_get_column_count)(info)).map(|at| (api.init_get_column_index)(info, at) as usize);
        (api.init_set_max_threads)(info, table.rows.count().div_ceil(GROUP_ROWS as u64));
        let pass = Pass { table, columns: columns.collect(), next_group: AtomicUsize::new(0) };
        (api.init_set_init_data)(info, hand_over(pass), free::<Pass>);
    }
}

unsafe extern "C" fn start_thread(info: Handle) {
    let Some(api) = library::loaded() else { return };
    unsafe { (api.init_set_init_data)(info, hand_over(Reader::default()), free::<Reader>) }
}

/// The strings stay in the reader until its next call, as they do in DuckDB's own scans.
unsafe extern "C" fn next_rows(info: Handle, chunk: Handle) {
    let Some(api) = library::loaded() else { return };
    unsafe {
        let Pass { table, columns, next_group } = &*(api.function_get_init_data)(info).cast::<Pass>();
        let reader = &mut *(api.function_get_local_init_data)(info).cast::<Reader>();
        let vector = |(&column, at)| (column, Input::new(api, (api.data_chunk_get_vector)(chunk, at)));
        let mut vectors: Vec<_> = columns.iter().zip(0..).map(vector).collect();
        match reader.fill(&table.rows, || next_group.fetch_add(1, Relaxed), &mut vectors) {
            Ok(rows) => (api.data_chunk_set_size)(chunk, rows as u64),
            Err(error) => (api.function_set_error)(info, CString::new(error.message).unwrap_or_default().as_ptr()),
        }
    }
}
