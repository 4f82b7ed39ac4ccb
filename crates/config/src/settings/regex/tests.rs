use super::JavaRegex;

/// Pattern, text, and whether Java's `matches` holds without and with `CASE_INSENSITIVE`.
const CASES: &[(&str, &str, bool, bool)] = &[
    (r"SHOP\.ORDERS", "shop.orders", false, true),
    (r"SHOP\.ORDERS", "SHOP.ORDERS_OLD", false, false),
    (r"A|AB", "AB", true, true),
    (r"\QA.B$\E.*", "A.B$x", true, true),
    (r"\QA.B\E", "AxB", false, false),
    (r"\Qa.b", "A.B", false, true),
    (r"[\Q]-\E]+", "]-", true, true),
    (r"\w+", "STRAßE", false, false),
    (r"(?U)\w+", "STRAßE", true, true),
    (r"\d", "٣", false, false),
    (r"\s", "\u{A0}", false, false),
    (r"\h", "\u{A0}", true, true),
    (r"\h", "a", false, false),
    (r"\v", "\n", true, true),
    (r"ä", "Ä", false, false),
    (r"(?u)ä", "Ä", false, true),
    (r"k", "\u{212A}", false, false),
    (r"[^a-c]", "B", true, false),
    (r"[X-b]", "x", false, true),
    (r"[a-z&&[^m]]+", "lmn", false, false),
    (r"[a-z&&[^m]]+", "lon", true, true),
    (r"[]a]+", "]a", true, true),
    (r"[a-]+", "-a", true, true),
    (r"[\w-.]+", "a-.", true, true),
    (r"[[:alpha:]]", "b", false, false),
    (r"[a~~b]", "~", true, true),
    (r"a(?i)b", "aB", true, true),
    (r"(a(?i)b)c", "aBC", false, true),
    (r"(?-i:a)b", "AB", false, false),
    (r"(?x) a b # comment", "ab", true, true),
    (r"a.b", "a\rb", false, false),
    (r"(?s)a.b", "a\rb", true, true),
    (r"^a$", "a", true, true),
    (r"T$1", "T$1", false, false),
    (r"(?!TMP_).*", "tmp_x", true, false),
    (r".*(?<!_OLD)", "T_OLD", false, false),
    (r"a++a", "aaa", false, false),
    (r"a{2,3}?b", "aaab", true, true),
    (r"(?<x>[a-z])\k<x>\1", "aaA", false, true),
    (r"(a)\11", "aa1", true, true),
    (r"\x41\u0042\0103\x{44}", "abcd", false, true),
    (r"\uD83D\uDE00", "😀", true, true),
    (r"\p{Lower}\p{Alpha}", "Aa", false, true),
    (r"\p{Alpha}", "é", false, false),
    (r"\p{L}\P{Lu}", "éé", true, false),
    (r"\p{javaLowerCase}\p{IsLatin}", "éa", true, true),
    (r"a\b.\Bb", "a b", false, false),
    (r"a\b.\bb", "a b", true, true),
    (r"\<a\>}]", "<a>}]", true, true),
];

#[test]
fn patterns_mean_what_they_mean_in_java() {
    for &(pattern, text, exact, folded) in CASES {
        let found = [JavaRegex::new, JavaRegex::case_insensitive]
            .map(|compile| compile(pattern).unwrap().matches(text).unwrap());
        assert_eq!(found, [exact, folded], "{pattern} on {text:?}");
    }
}

#[test]
fn invalid_patterns_are_refused_by_name() {
    let deep = "(".repeat(50_000);
    let faulty = [
        "*",
        "A.**",
        "(a",
        "a)",
        "[a",
        "[b-a]",
        "a{1",
        "a{3,2}",
        r"a\",
        r"\y",
        r"\xZ",
        r"\k<x>",
        r"\p{Nope}",
        r"\p{L",
        "(?m)a",
        r"\uD83D",
        &deep,
    ];
    for pattern in faulty {
        let error = JavaRegex::new(pattern).unwrap_err();
        assert!(error.contains(pattern), "{error}");
    }
}

#[test]
fn replacements_follow_java() {
    let replace = |pattern: &str, with: &str, text: &str| {
        let regex = JavaRegex::new(pattern).unwrap();
        let replacement = regex.replacement(with)?;
        Ok::<_, String>(regex.replace_if_matches(text, &replacement).unwrap())
    };
    let expect = |text: &str| Ok(Some(text.to_owned()));
    assert_eq!(replace(r"(a)\.(?<t>b)", "$1_${t}", "a.b"), expect("a_b"));
    assert_eq!(replace("(a)(b)?", r"$10$2\$$0", "a"), expect("a0$a"));
    // Java replaces the first match, which need not be the whole text.
    assert_eq!(replace("(.*?)", "x$1", "ab"), expect("xab"));
    assert_eq!(replace("a", "x", "ab"), Ok(None));
    for faulty in ["$2", "${x}", "${t", "$", "$x", "\\"] {
        assert!(replace("(?<t>a)", faulty, "a").is_err(), "{faulty}");
    }
}

#[test]
fn endless_backtracking_is_an_error_and_no_mismatch() {
    let regex = JavaRegex::new(r"((?=a)a|a)*\1[bc]").unwrap();
    let error = regex.matches(&format!("{}!b", "a".repeat(60))).unwrap_err();
    assert!(error.cause().contains(regex.as_str()), "{error}");
}

#[test]
fn large_patterns_are_refused_alone_and_together_and_long_lists_are_not() {
    let long = "a".repeat(70_000);
    for pattern in [r"\p{L}{200}", "((a{99}){99}){99}", "(?U)\\w{1,200}", &long] {
        assert!(JavaRegex::new(pattern).unwrap_err().contains("too large"));
    }
    let list = |pattern: &str, count| {
        let patterns = (0..count).map(|number| format!("{pattern}{number}"));
        let text = Vec::from_iter(patterns).join(",");
        crate::ConnectorSettings::from_pairs(&[("table.include.list", &text)])
    };
    let problems = list(r"\p{L}{100}X", 100).unwrap_err().to_string();
    assert!(problems.contains("too large together"), "{problems}");
    list(r"LEDGER\.POSTINGS_", 500).unwrap();
    JavaRegex::within_budget(|| {
        (0..10_000)
            .try_for_each(|_| super::checked(r"LEDGER\.POSTINGS_OF_2024_12345", true).map(drop))
    })
    .unwrap();
}
