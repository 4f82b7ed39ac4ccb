//! The commands that operate the Capture program, for a shell or the z/OS console.

use db2stream_config::Platform;

use super::SetupSql;
use crate::quoted;

impl SetupSql {
    /// Has Capture read the register again.
    pub fn reinit_command(&self) -> String {
        match self.platform {
            Platform::Luw => format!("asnccmd {} reinit", self.capture_parameters()),
            Platform::Zos => "F <Capture's job name>,REINIT".into(),
        }
    }

    /// IBM's default start mode never turns a warm start into a cold one, which would lose changes.
    pub fn start_command(&self) -> String {
        match self.platform {
            Platform::Luw => format!("asncap {} startmode=warmsi", self.capture_parameters()),
            Platform::Zos => "S <Capture's procedure>".into(),
        }
    }

    fn capture_parameters(&self) -> String {
        // The programs fold a schema to upper case unless it reaches them in double quotes.
        let schema = &self.control_schema;
        let is_ordinary = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        let schema = if schema.chars().all(is_ordinary) {
            schema.clone()
        } else {
            quoted(schema)
        };
        format!(
            "capture_server={} capture_schema={}",
            shell_word(&self.database),
            shell_word(&schema)
        )
    }
}

/// Any text as one word for a POSIX shell, on one line.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:/=".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    if !text.contains(char::is_control) {
        return format!("'{}'", text.replace('\'', r"'\''"));
    }
    let escaped: String = text.bytes().map(|byte| format!(r"\x{byte:02x}")).collect();
    format!("$'{escaped}'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_word_as_the_text_that_it_stands_for() {
        for text in ["ASN", "", "\"it's $HOME `a` \\ é\"", "two\nlines'"] {
            let word = shell_word(text);
            assert!(!word.contains('\n'));
            let mut shell = std::process::Command::new("bash");
            let printed = shell
                .args(["-c", &format!("printf '[%s]' {word}")])
                .output()
                .unwrap();
            assert_eq!(
                String::from_utf8_lossy(&printed.stdout),
                format!("[{text}]")
            );
        }
    }
}
