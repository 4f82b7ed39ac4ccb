//! The loaded library, its environment handle and its diagnostics.

use std::path::Path;
use std::sync::OnceLock;

use db2stream_model::{Error, Result};
use libloading::Library;
use odbc_sys::{
    AttrOdbcVersion, CompletionType, DriverConnectOption, EnvironmentAttribute, FreeStmtOption,
    HandleType, InfoType, ParamType, Pointer, SqlDataType, SqlReturn,
};

use super::{CallResult, codes};

pub(super) type Handle = i32;

macro_rules! functions {
    ($($field:ident = $symbol:literal ($($argument:ty),*);)*) => {
        /// The functions of `sqlcli1.h` and `sqlext.h` that are used.
        pub(super) struct Functions {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> SqlReturn,)*
        }

        impl Functions {
            fn find_in(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: each signature is the header's, with 32-bit SQLLEN and handles. The
                // library is never unloaded, so the pointers stay valid.
                unsafe { Ok(Self { $($field: *library.get($symbol.as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    allocate = "SQLAllocHandle"(HandleType, Handle, *mut Handle);
    free = "SQLFreeHandle"(HandleType, Handle);
    diagnostic = "SQLGetDiagRec"(HandleType, Handle, i16, *mut u8, *mut i32, *mut u8, i16, *mut i16);
    set_environment = "SQLSetEnvAttr"(Handle, i32, Pointer, i32);
    set_connection = "SQLSetConnectAttr"(Handle, i32, Pointer, i32);
    set_statement = "SQLSetStmtAttr"(Handle, i32, Pointer, i32);
    connect = "SQLDriverConnect"(Handle, Pointer, *const u8, i16, *mut u8, i16, *mut i16, DriverConnectOption);
    get_info = "SQLGetInfo"(Handle, InfoType, Pointer, i16, *mut i16);
    disconnect = "SQLDisconnect"(Handle);
    end_transaction = "SQLEndTran"(HandleType, Handle, CompletionType);
    bind_parameter = "SQLBindParameter"(Handle, u16, ParamType, i16, i16, u32, i16, Pointer, i32, *mut i32);
    prepare = "SQLPrepare"(Handle, *const u8, i32);
    execute = "SQLExecDirect"(Handle, *const u8, i32);
    execute_prepared = "SQLExecute"(Handle);
    free_statement = "SQLFreeStmt"(Handle, FreeStmtOption);
    row_count = "SQLRowCount"(Handle, *mut i32);
    column_count = "SQLNumResultCols"(Handle, *mut i16);
    describe = "SQLDescribeCol"(Handle, u16, *mut u8, i16, *mut i16, *mut SqlDataType, *mut u32, *mut i16, *mut i16);
    bind_column = "SQLBindCol"(Handle, u16, i16, Pointer, i32, *mut i32);
    fetch = "SQLFetch"(Handle);
    get_data = "SQLGetData"(Handle, u16, i16, Pointer, i32, *mut i32);
    cancel = "SQLCancel"(Handle);
}

/// A failed call, as the driver reports it.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    /// The SQLCODE; -99999 for errors of the driver's own.
    pub code: i32,
    pub state: String,
    pub message: String,
}

impl Diagnostic {
    pub(super) fn internal(message: String) -> Self {
        Self {
            code: -99999,
            state: String::new(),
            message,
        }
    }
}

/// IBM's driver. There is one per process, and it is never unloaded.
pub(crate) struct Driver {
    pub(super) call: Functions,
    pub(super) environment: Handle,
}

impl Driver {
    pub(crate) fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        let loaded = DRIVER.get_or_init(|| Self::load(&crate::locate::library()?));
        loaded.as_ref().map_err(Error::clone)
    }

    fn load(path: &Path) -> Result<Self> {
        let unusable = |why: String| {
            Error::permanent(
                format!("{} cannot be used: {why}", path.display()),
                "Run `db2stream driver install` with IBM_DB_HOME unset. The driver needs glibc 2.34 \
                 or later, libstdc++, libcrypt.so.1, libpam and zlib.",
            )
        };
        let unloadable = |error: libloading::Error| {
            unusable(
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string),
            )
        };
        // SAFETY: loading runs the library's initialisers. The operator chose to trust this file.
        let library = unsafe { Library::new(path) }.map_err(unloadable)?;
        let call = Functions::find_in(Box::leak(Box::new(library))).map_err(unloadable)?;

        const UNTOUCHED: i32 = 0x2AAA_AAAA;
        #[repr(align(8))]
        struct Probe([Handle; 2]);
        let mut probe = Probe([UNTOUCHED; 2]);
        // SAFETY: the probe has room for a handle of either width.
        let code = unsafe { (call.allocate)(HandleType::Env, 0, probe.0.as_mut_ptr()) };
        let [environment, upper_half] = probe.0;
        if upper_half != UNTOUCHED {
            return Err(unusable(
                "it is a build with 64-bit SQLLEN, whose lengths would be misread".into(),
            ));
        }
        if code != SqlReturn::SUCCESS && code != SqlReturn::SUCCESS_WITH_INFO {
            return Err(unusable(format!("SQLAllocHandle returned {}", code.0)));
        }

        let driver = Self { call, environment };
        // SAFETY: the handle is live, and this attribute takes its integer in place of a pointer.
        let code = unsafe {
            (driver.call.set_environment)(
                environment,
                EnvironmentAttribute::OdbcVersion as i32,
                AttrOdbcVersion::Odbc3.into(),
                0,
            )
        };
        driver
            .check("SQLSetEnvAttr", code, HandleType::Env, environment)
            .map_err(|diagnostic| unusable(diagnostic.message))?;
        if !crate::locate::wants_diagnostic_log(path) {
            driver.silence_diagnostic_log();
        }
        Ok(driver)
    }

    /// The driver appends to `db2diag.log` for every lost connection and never trims it. This must
    /// come before the first connection handle.
    fn silence_diagnostic_log(&self) {
        // SAFETY: the handle is live, and this attribute takes its integer in place of a pointer.
        let code = unsafe {
            (self.call.set_environment)(
                self.environment,
                codes::ATTR_DIAGNOSTIC_LEVEL,
                integer(0),
                0,
            )
        };
        if code != SqlReturn::SUCCESS && code != SqlReturn::SUCCESS_WITH_INFO {
            tracing::warn!(
                "This Db2 driver keeps writing its db2diag.log, which nothing trims. Rotate that \
                 file, or set DiagLevel=0 in the [COMMON] section of db2cli.ini."
            );
        }
    }

    pub(super) fn allocate(&self, kind: HandleType, parent: Handle) -> CallResult<Handle> {
        let mut handle = 0;
        // SAFETY: the output is a live handle-sized integer; the driver validates `parent`.
        let code = unsafe { (self.call.allocate)(kind, parent, &raw mut handle) };
        let of_parent = match kind {
            HandleType::Dbc => HandleType::Env,
            _ => HandleType::Dbc,
        };
        self.check("SQLAllocHandle", code, of_parent, parent)?;
        Ok(handle)
    }

    /// Turns a return code other than success, with or without a warning, into its diagnostic.
    pub(super) fn check(
        &self,
        function: &str,
        code: SqlReturn,
        kind: HandleType,
        handle: Handle,
    ) -> CallResult<()> {
        if code == SqlReturn::SUCCESS || code == SqlReturn::SUCCESS_WITH_INFO {
            return Ok(());
        }
        Err(self
            .diagnostic(kind, handle)
            .unwrap_or_else(|| Diagnostic::internal(format!("{function} returned {}", code.0))))
    }

    /// The first record that is not a mere warning.
    pub(super) fn diagnostic(&self, kind: HandleType, handle: Handle) -> Option<Diagnostic> {
        (1..=i16::MAX)
            .map_while(|number| self.diagnostic_record(kind, handle, number))
            .find(|record| !record.state.starts_with("01"))
    }

    fn diagnostic_record(
        &self,
        kind: HandleType,
        handle: Handle,
        number: i16,
    ) -> Option<Diagnostic> {
        const ROOM: i16 = 2048;
        let (mut state, mut message) = ([0_u8; 6], [0_u8; ROOM as usize]);
        let (mut code, mut length) = (0, 0);
        // SAFETY: the state has room for five characters and a NUL, and the message for `ROOM`.
        let found = unsafe {
            (self.call.diagnostic)(
                kind,
                handle,
                number,
                state.as_mut_ptr(),
                &raw mut code,
                message.as_mut_ptr(),
                ROOM,
                &raw mut length,
            )
        };
        (found == SqlReturn::SUCCESS || found == SqlReturn::SUCCESS_WITH_INFO).then(|| Diagnostic {
            code,
            state: text_before_nul(&state),
            message: text_before_nul(&message),
        })
    }
}

/// Integer attributes travel in the pointer argument.
pub(super) fn integer(value: usize) -> Pointer {
    std::ptr::without_provenance_mut(value)
}

pub(super) fn text_before_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
