//! Finds `libduckdb` at run time, so that the binary runs without it, and declares what we use of its C API.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;

use crate::model::{Error, Result};

/// The first whose DuckLake has the format 1.0.
const OLDEST: [u32; 3] = [1, 5, 2];
const INSTALL_HELP: &str = "unpack the C library from https://duckdb.org/install into /usr/local/lib and run ldconfig, \
                            or name it with library = \"PATH/libduckdb.so\"";

/// Any of DuckDB's opaque objects.
pub type Handle = *mut c_void;
/// 0 is success.
pub type State = u32;
pub type Callback = unsafe extern "C" fn(Handle);

/// `duckdb_result`, whose fields only DuckDB reads.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct RawResult([u64; 3], [usize; 3]);

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $answer:ty)?;)*) => {
        /// Each has its C name without `duckdb_`.
        pub struct Api {
            pub version: String,
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $answer)?,)*
        }

        impl Api {
            /// # Safety
            /// The library must be DuckDB's, and stay loaded.
            unsafe fn bind(library: &libloading::Library, version: String) -> Result<Self, libloading::Error> {
                Ok(Self { version, $($name: *unsafe { library.get(concat!("duckdb_", stringify!($name))) }?,)* })
            }
        }
    };
}

functions! {
    create_config(*mut Handle) -> State;
    set_config(Handle, *const c_char, *const c_char) -> State;
    destroy_config(*mut Handle);
    open_ext(*const c_char, *mut Handle, Handle, *mut *mut c_char) -> State;
    free(*mut c_void);
    close(*mut Handle);
    connect(Handle, *mut Handle) -> State;
    interrupt(Handle);
    disconnect(*mut Handle);
    query(Handle, *const c_char, *mut RawResult) -> State;
    prepare(Handle, *const c_char, *mut Handle) -> State;
    prepare_error(Handle) -> *const c_char;
    execute_prepared_streaming(Handle, *mut RawResult) -> State;
    destroy_prepare(*mut Handle);
    result_error(*mut RawResult) -> *const c_char;
    rows_changed(*mut RawResult) -> u64;
    fetch_chunk(RawResult) -> Handle;
    destroy_result(*mut RawResult);
    vector_size() -> u64;
    data_chunk_get_column_count(Handle) -> u64;
    data_chunk_get_size(Handle) -> u64;
    data_chunk_set_size(Handle, u64);
    data_chunk_get_vector(Handle, u64) -> Handle;
    destroy_data_chunk(*mut Handle);
    vector_get_column_type(Handle) -> Handle;
    vector_get_data(Handle) -> *mut u8;
    vector_get_validity(Handle) -> *mut u64;
    vector_ensure_validity_writable(Handle);
    get_type_id(Handle) -> u32;
    decimal_internal_type(Handle) -> u32;
    destroy_logical_type(*mut Handle);
    create_logical_type(u32) -> Handle;
    column_name(*mut RawResult, u64) -> *const c_char;
    column_logical_type(*mut RawResult, u64) -> Handle;
    get_int64(Handle) -> i64;
    destroy_value(*mut Handle);
    create_table_function() -> Handle;
    table_function_set_name(Handle, *const c_char);
    table_function_add_parameter(Handle, Handle);
    table_function_supports_projection_pushdown(Handle, bool);
    table_function_set_bind(Handle, Callback);
    table_function_set_init(Handle, Callback);
    table_function_set_local_init(Handle, Callback);
    table_function_set_function(Handle, unsafe extern "C" fn(Handle, Handle));
    register_table_function(Handle, Handle) -> State;
    destroy_table_function(*mut Handle);
    bind_get_parameter(Handle, u64) -> Handle;
    bind_add_result_column(Handle, *const c_char, Handle);
    bind_set_cardinality(Handle, u64, bool);
    bind_set_bind_data(Handle, Handle, Callback);
    bind_set_error(Handle, *const c_char);
    init_get_bind_data(Handle) -> Handle;
    init_get_column_count(Handle) -> u64;
    init_get_column_index(Handle, u64) -> u64;
    init_set_max_threads(Handle, u64);
    init_set_init_data(Handle, Handle, Callback);
    function_get_init_data(Handle) -> Handle;
    function_get_local_init_data(Handle) -> Handle;
    function_set_error(Handle, *const c_char);
}

/// A process has one: a function of ours that DuckDB calls could not tell which of two is calling.
static LOADED: OnceLock<Api> = OnceLock::new();

pub fn loaded() -> Option<&'static Api> {
    LOADED.get()
}

/// The library at `path`, or else the system's. It is never unloaded, because its threads may outlive a target.
pub fn load(path: Option<&Path>) -> Result<&'static Api> {
    let name = libloading::library_filename("duckdb");
    let path = match path {
        Some(folder) if folder.is_dir() => folder.join(name),
        Some(path) => path.to_owned(),
        None => name.into(),
    };
    let wanted = open(&path).map_err(|problem| Error::usage(problem).help(INSTALL_HELP))?;
    let entry = wanted.open_ext;
    let api = LOADED.get_or_init(|| wanted);
    if std::ptr::fn_addr_eq(api.open_ext, entry) {
        return Ok(api);
    }
    Err(Error::usage(format!("{} is not the DuckDB library that this process has loaded", path.display()))
        .help("give all targets the same library, and restart the daemon after you change it"))
}

fn open(path: &Path) -> Result<Api, String> {
    let cannot = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        format!("cannot load DuckDB's library: {cause}")
    };
    // SAFETY: the config or the system names this file as DuckDB's library. The version is a static C string.
    let (library, version) = unsafe {
        let library = libloading::Library::new(path).map_err(cannot)?;
        let ask = *library.get::<unsafe extern "C" fn() -> *const c_char>("duckdb_library_version").map_err(cannot)?;
        (library, CStr::from_ptr(ask()).to_string_lossy().into_owned())
    };
    if !is_new_enough(&version) {
        let [major, minor, patch] = OLDEST;
        return Err(format!("{} is DuckDB {version}, and v{major}.{minor}.{patch} or newer is needed", path.display()));
    }
    // SAFETY: it has DuckDB's version function, and stays loaded.
    unsafe { Api::bind(&std::mem::ManuallyDrop::new(library), version) }.map_err(cannot)
}

fn is_new_enough(version: &str) -> bool {
    let numbers = version.trim_start_matches('v').split(['.', '-']).map(|part| part.parse().unwrap_or(0));
    numbers.take(OLDEST.len()).ge(OLDEST)
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_compare_by_their_numbers() {
        for (version, suits) in [("v1.5.2", true), ("v1.10.0-dev7", true), ("v2.0.0", true), ("v1.4.9", false)] {
            assert_eq!(super::is_new_enough(version), suits, "{version}");
        }
    }
}
