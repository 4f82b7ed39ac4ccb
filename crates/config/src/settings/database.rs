use std::time::Duration;

use super::Secret;

/// `db2.platform`, which decides the catalog's and Capture's SQL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Luw,
    Zos,
}

impl Platform {
    /// LUW reserves every schema that starts with SYS. On z/OS such a name, as SYSADM, is often a user's.
    pub fn is_system_schema(self, schema: &str) -> bool {
        match self {
            Self::Luw => schema.starts_with("SYS"),
            Self::Zos => {
                schema.starts_with("SYSIBM")
                    || matches!(schema, "SYSACCEL" | "SYSFUN" | "SYSPROC" | "SYSTOOLS")
            }
        }
    }
}

/// How to reach Db2. No value that goes into a connection string holds a `;` or a NUL.
#[derive(Clone, Debug)]
pub struct DatabaseSettings {
    pub platform: Platform,
    pub host: String,
    pub port: u16,
    /// `database.dbname`, as written.
    pub name: String,
    pub user: String,
    /// Empty when the authentication in `keywords` needs none.
    pub password: Secret,
    /// `database.query.timeout.ms`; `None` waits without limit.
    pub query_timeout: Option<Duration>,
    /// Further CLI keywords, such as `Security=SSL`, translated from JDBC's properties.
    pub keywords: Vec<(String, Secret)>,
    /// PEM certificates to trust. The driver takes them only as a file, in `SSLServerCertificate`.
    pub trusted_certificates: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_zos_a_users_schema_may_start_with_sys() {
        for schema in ["SYSADM", "SYSOPR", "SYSTEM1", "SHOP"] {
            assert!(!Platform::Zos.is_system_schema(schema), "{schema}");
        }
        for schema in ["SYSIBM", "SYSIBMTS", "SYSTOOLS"] {
            assert!(Platform::Zos.is_system_schema(schema), "{schema}");
        }
        assert!(
            Platform::Luw.is_system_schema("SYSCAT") && !Platform::Luw.is_system_schema("SHOP")
        );
    }
}
