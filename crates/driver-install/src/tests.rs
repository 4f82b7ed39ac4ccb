use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::release::*;
use super::*;

fn zip(extra: impl FnOnce(&mut ZipWriter<Cursor<Vec<u8>>>)) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    for (name, mode) in [
        (LIBRARY, 0o755),
        (LICENCE, 0o444),
        ("ibm_db.libs/libxml2.so", 0o755),
        ("ibm_db_dbi.py", 0o644),
    ] {
        zip.start_file(name, options.unix_permissions(mode))
            .unwrap();
        zip.write_all(name.as_bytes()).unwrap();
    }
    zip.add_directory("clidriver/db2dump", options).unwrap();
    extra(&mut zip);
    zip.finish().unwrap().into_inner()
}

fn trusted(scratch: &Path, bytes: &[u8]) -> Result<Wheel> {
    let path = scratch.join("test.whl");
    fs::write(&path, bytes).unwrap();
    Wheel::open(&path, &[&hex::encode(openssl::sha::sha256(bytes))])
}

fn place() -> (TempDir, PathBuf) {
    let data = tempfile::tempdir().unwrap();
    let folder = data.path().join("db2stream/driver-1.0");
    (data, folder)
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn only_the_driver_is_unpacked_with_its_modes_and_only_once() {
    let (_data, folder) = place();
    let installed = install_into(&folder, |scratch| trusted(scratch, &zip(|_| {}))).unwrap();
    assert!(!installed.already_present);
    assert_eq!(names(&folder), ["clidriver", "ibm_db.libs"]);
    assert_eq!(names(&installed.home), ["db2dump", "lib", "license"]);
    assert_eq!(
        names(folder.parent().unwrap()),
        ["driver-1.0", "driver-1.0.lock"]
    );
    assert_eq!(fs::read_to_string(&installed.licence).unwrap(), LICENCE);
    let mode = |name| {
        fs::metadata(folder.join(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o7777
    };
    assert_eq!([mode(LIBRARY), mode(LICENCE)], [0o755, 0o444]);

    let again = install_into(&folder, |_| panic!("it downloaded again")).unwrap();
    assert_eq!(
        again,
        Installed {
            already_present: true,
            ..installed
        }
    );
}

#[test]
fn concurrent_installs_download_once() {
    let (_data, folder) = place();
    let downloads = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let installed = install_into(&folder, |scratch| {
                    downloads.fetch_add(1, Ordering::Relaxed);
                    trusted(scratch, &zip(|_| {}))
                });
                assert!(installed.unwrap().licence.is_file());
            });
        }
    });
    assert_eq!(downloads.into_inner(), 1);
}

#[test]
fn a_damaged_install_and_the_remains_of_a_killed_one_are_replaced() {
    let (_data, folder) = place();
    fs::create_dir_all(folder.join("clidriver/lib")).unwrap();
    fs::create_dir_all(
        folder
            .with_added_extension("partial")
            .join("unpacked/stale"),
    )
    .unwrap();
    install_into(&folder, |scratch| trusted(scratch, &zip(|_| {}))).unwrap();
    assert!(is_complete(&folder));
    assert_eq!(names(&folder), ["clidriver", "ibm_db.libs"]);
}

#[test]
fn an_entry_that_leads_outside_installs_nothing() {
    let options = SimpleFileOptions::default();
    for wheel in [
        zip(|zip| {
            zip.start_file("clidriver/../../../escaped", options)
                .unwrap()
        }),
        zip(|zip| {
            zip.add_symlink("clidriver/link", "../../..", options)
                .unwrap()
        }),
    ] {
        let (_data, folder) = place();
        let error = install_into(&folder, |scratch| trusted(scratch, &wheel)).unwrap_err();
        assert!(error.cause().contains("leads out of its folder"), "{error}");
        assert_eq!(names(folder.parent().unwrap()), ["driver-1.0.lock"]);
    }
}

#[test]
fn only_a_file_with_a_pinned_checksum_is_opened() {
    let (data, _) = place();
    let other = data.path().join("other.whl");
    fs::write(&other, zip(|_| {})).unwrap();
    for (path, reason) in [
        (&*other, "its SHA-256 is"),
        (data.path(), "not a regular file"),
        (&data.path().join("none"), "cannot be read"),
    ] {
        let error = Wheel::open(path, &CHECKSUMS).err().unwrap();
        assert!(error.cause().contains(reason), "{error}");
    }
}

#[test]
fn pips_complaint_is_passed_on_with_the_way_around_it() {
    let mut pip = Command::new("sh");
    pip.args(["-c", "echo \"ERROR: no $*\" >&2; exit 1", "pip"]);
    let error = pip::download(pip, Path::new("folder")).unwrap_err();
    for part in [
        "ERROR: no download",
        "--only-binary=:all:",
        "--dest folder ibm_db==3.3.0",
        "--from FILE",
    ] {
        assert!(error.to_string().contains(part), "{error}");
    }
}

fn settings(variables: &[(&str, &str)]) -> PipSettings {
    let all = [variables, &[("PIP_CONFIG_FILE", "/dev/null")]].concat();
    PipSettings::read(&|name| Some(all.iter().find(|pair| pair.0 == name)?.1.to_owned()))
}

#[test]
fn settings_have_pips_precedence() {
    let (data, _) = place();
    let file = data.path().join(".config/pip/pip.conf");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let text = "[install]\nindex-url = http://install\n[global]\nindex_url: http://global\nproxy = p\nno-index = no\n\
                extra-index-url =\n  http://one\n# note\n  http://two\ncert = a\n[download]\ncert = b\n";
    fs::write(&file, text).unwrap();
    let home = [
        ("HOME", data.path().to_str().unwrap()),
        ("PIP_CONFIG_FILE", ""),
    ];
    assert_eq!(
        settings(&home).indexes(),
        ["http://global", "http://one", "http://two"]
    );
    assert_eq!(settings(&home).get("cert"), Some("b"));
    let explicit = ("PIP_CONFIG_FILE", file.to_str().unwrap());
    assert_eq!(
        settings(&[explicit, ("PIP_INDEX_URL", "http://env")]).indexes()[0],
        "http://env"
    );
    assert!(
        settings(&[explicit, ("PIP_NO_INDEX", "1")])
            .indexes()
            .is_empty()
    );
    assert!(settings(&home[..1]).indexes().is_empty());
}

/// An index for the user `me` with the password `s@cret`. Returns its host and port.
fn serve_index() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let login = format!(
        "Basic {}",
        base64_simd::STANDARD.encode_to_string("me:s@cret")
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                _ if !head.iter().any(|line| line.ends_with(&login)) => ("401 -", String::new()),
                "/moved/deep/ibm-db/" => ("301 -\r\nLocation: /html/ibm-db/", String::new()),
                "/html/ibm-db/" => (
                    "200 -",
                    format!(
                        "<a href='old.whl'>old</a><a href=\"../../files/{WHEEL_NAME}?a=1&amp;b=2#sha256=0\">"
                    ),
                ),
                "/json/ibm-db/" => (
                    "200 -",
                    format!(r#"{{"files":[{{"url":"/files/{WHEEL_NAME}?a=1&b=2"}}]}}"#),
                ),
                "/empty/ibm-db/" => ("200 -", String::new()),
                path if path == format!("/files/{WHEEL_NAME}?a=1&b=2") => {
                    ("200 -", "the wheel".into())
                }
                _ => ("404 -", String::new()),
            };
            write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .ok();
        }
    });
    address
}

#[test]
fn without_pip_the_indexes_are_asked_in_turn() {
    let (address, (data, _)) = (serve_index(), place());
    let target = data.path().join("wheel");
    for kind in ["html", "json/", "moved/deep"] {
        let [first, second] =
            ["empty", kind].map(|path| format!("http://me:s%40cret@{address}/{path}"));
        let settings = settings(&[("PIP_INDEX_URL", &first), ("PIP_EXTRA_INDEX_URL", &second)]);
        index::download(&settings, None, &target).unwrap();
        assert_eq!(fs::read_to_string(&target).unwrap(), "the wheel", "{kind}");
    }
}

#[test]
fn a_failed_download_names_the_index_but_not_its_password() {
    let (address, (data, _)) = (serve_index(), place());
    let target = data.path().join("wheel");
    let url = format!("http://me:hunter2@{address}/html");
    let error = index::download(&settings(&[("PIP_INDEX_URL", &url)]), None, &target)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(&format!("http://{address}/html/ibm-db/")) && error.contains("401"),
        "{error}"
    );
    assert!(!error.contains("hunter2"), "{error}");

    let error = index::download(&settings(&[]), None, &target).unwrap_err();
    assert!(
        error.remedy().contains("PIP_INDEX_URL") && error.remedy().contains("--from"),
        "{error}"
    );
}
