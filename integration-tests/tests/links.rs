//! The manual's links, and the pages that code and scripts name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use integration_tests::in_repository;

/// A template, whose links are checked in the page that is made from it.
const TEMPLATE: &str = "crates/config/tests/config/generated/reference.md";

/// The repository's text files, by their full paths.
fn text_files() -> Result<BTreeMap<PathBuf, String>> {
    let listing = Command::new("git")
        .args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ])
        .current_dir(in_repository(""))
        .output()?;
    let complaint = String::from_utf8_lossy(&listing.stderr);
    ensure!(listing.status.success(), "git ls-files: {complaint}");
    let names = str::from_utf8(&listing.stdout)?.split('\0');
    let files = names.filter(|name| *name != TEMPLATE).filter_map(|name| {
        let path = in_repository(name).canonicalize().ok()?;
        let text = fs::read_to_string(&path).ok()?;
        Some((path, text))
    });
    Ok(files.collect())
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "md")
}

/// The lines outside fenced blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut is_fenced = false;
    page.lines().filter(move |line| {
        is_fenced ^= line.trim_start().starts_with("```");
        !is_fenced
    })
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for line in prose(page).filter(|line| line.starts_with('#')) {
        let mut name = line.trim_start_matches('#').trim().to_lowercase();
        name.retain(|c| c.is_alphanumeric() || " -_".contains(c));
        let name = name.replace(' ', "-");
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
    }
    anchors
}

/// The targets of a page's relative links and pictures.
fn links(page: &str) -> Vec<&str> {
    let outside_code = prose(page).flat_map(|line| line.split('`').step_by(2));
    let tails = outside_code.flat_map(|text| text.split("](").skip(1));
    let targets = tails.filter_map(|tail| tail.split([')', ' ']).next());
    targets.filter(|target| !target.contains(':')).collect()
}

/// The paths of pages under `docs` that a text names, with their anchors. Other sites' are left out.
fn mentions(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"/._-#:".contains(c));
    let paths = words.filter(|word| !word.starts_with("http") && word.contains(".md"));
    let paths = paths.filter_map(|word| Some(&word[word.find("docs/")?..]));
    paths.map(|it| it.trim_end_matches(['.', ':'])).collect()
}

/// The file that a link on this page leads to, if that exists and has the anchor.
fn follow(page: &Path, link: &str) -> Option<PathBuf> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file).canonicalize().ok()?,
    };
    let has_anchor = || fs::read_to_string(&target).is_ok_and(|it| anchors(&it).contains(anchor));
    (anchor.is_empty() || has_anchor()).then_some(target)
}

#[test]
fn every_link_and_every_mention_of_a_page_leads_somewhere() -> Result<()> {
    let (readme, mut broken) = (in_repository("README.md"), Vec::new());
    for (path, text) in &text_files()? {
        let (base, targets) = match is_page(path) {
            true => (path, links(text)),
            false => (&readme, mentions(text)),
        };
        let dead = targets.iter().filter(|it| follow(base, it).is_none());
        broken.extend(dead.map(|target| format!("{}: {target}", path.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}

#[test]
fn every_page_can_be_reached_from_the_readme() -> Result<()> {
    let mut unseen = text_files()?;
    let mut queue = vec![in_repository("README.md").canonicalize()?];
    while let Some(page) = queue.pop() {
        if let Some(text) = unseen.remove(&page).filter(|_| is_page(&page)) {
            queue.extend(links(&text).iter().filter_map(|link| follow(&page, link)));
        }
    }
    let manual = in_repository("docs").canonicalize()?;
    unseen.retain(|path, _| is_page(path) && path.starts_with(&manual));
    assert!(unseen.is_empty(), "{:#?}", unseen.keys());
    Ok(())
}

#[test]
fn links_anchors_and_mentions_are_found_and_wrong_ones_lead_nowhere() {
    let page = "# A `b_c`, d\n[`x`](one.md#a) `[y](no)` [z](https://example.com)\n\
                ```\n# [no](no)\n```\n## A b_c d\n![picture](two.svg)";
    assert_eq!(links(page), ["one.md#a", "two.svg"]);
    assert_eq!(Vec::from_iter(anchors(page)), ["a-b_c-d", "a-b_c-d-1"]);
    assert_eq!(
        mentions("(see ../docs/guides/setup.md#privileges.)"),
        ["docs/guides/setup.md#privileges"]
    );
    let readme = in_repository("README.md");
    assert_eq!(follow(&readme, "#limits").as_ref(), Some(&readme));
    assert_eq!(follow(&readme, "#no-such-heading"), None);
    assert_eq!(follow(&readme, "no-such-page.md"), None);
}
