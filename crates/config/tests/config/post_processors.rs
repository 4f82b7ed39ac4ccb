use db2stream_config::{ReselectRule, ReselectedColumn, Verdict};
use db2stream_model::TableId;

use crate::support::{Setup, assert_has, error, finding, settings, verdict};

const CLASS: &str = "io.debezium.processors.reselect.ReselectColumnsPostProcessor";

/// What these lines reselect of the columns A, B and C of `S.table`.
fn reselected(table: &str, lines: &str) -> Vec<ReselectedColumn> {
    let tables = Setup::with("", lines).run().tables;
    let columns = ["A", "B", "C"].into_iter().enumerate();
    (tables.reselected(&TableId::new("S", table), columns)).unwrap()
}

#[test]
fn both_forms_of_the_keys_select_columns_in_either_letter_case() {
    for prefix in ["r.", "post.processors.r."] {
        for (option, indexes) in [
            ("null.values=true", &[0, 1, 2][..]),
            ("columns.include.list=s.t:b, S.U:A", &[1]),
            ("columns.exclude.list=.*:B", &[0, 2]),
        ] {
            let lines =
                format!("post.processors=r\n{prefix}type={CLASS}\n{prefix}reselect.{option}");
            let expected = indexes.iter().map(|&index| ReselectedColumn {
                index,
                if_null: Some(ReselectRule::default()),
                if_unavailable: Some(ReselectRule::default()),
            });
            assert_eq!(reselected("T", &lines), Vec::from_iter(expected));
        }
    }
}

#[test]
fn each_processor_brings_its_own_options_and_the_signal_table_is_left_alone() {
    let lines = format!(
        "signal.data.collection=S.SIGNALS\npost.processors=x, y\nx.type={CLASS}\ny.type={CLASS}\n\
         x.reselect.columns.include.list=.*:A\nx.reselect.null.values=false\n\
         x.reselect.error.handling.mode=FAIL\ny.reselect.columns.include.list=.*:A\n\
         y.reselect.unavailable.values=false\ny.reselect.use.event.key=true"
    );
    let rule = |by_record_key, must_find| {
        Some(ReselectRule {
            by_record_key,
            must_find,
        })
    };
    let expected = ReselectedColumn {
        index: 0,
        if_null: rule(true, false),
        if_unavailable: rule(false, true),
    };
    assert_eq!(reselected("T", &lines), [expected]);
    assert_eq!(reselected("SIGNALS", &lines), []);
}

#[test]
fn keys_that_change_nothing_are_reported() {
    let lines = format!(
        "post.processors=r\npost.processors.r.type={CLASS}\nr.reselect.null.values=true\n\
         post.processors.r.reselect.cache.enabled=true\npost.processors.unlisted.type=Any\n\
         post.processors.r.reselect.null.values=false\n\
         post.processors.r.reselect.unavailable.values=false"
    );
    let report = Setup::with("", &lines).report();
    for key in [
        "r.reselect.null.values",
        "post.processors.r.reselect.cache.enabled",
        "post.processors.unlisted.type",
    ] {
        assert_eq!(verdict(&report, key), Verdict::NoEffect, "{key}");
    }
    assert_has(
        &finding(&report, "post.processors").note,
        "reselects nothing",
    );
    assert_eq!(reselected("T", &lines), []);
}

#[test]
fn another_class_a_missing_one_and_a_bad_option_are_refused() {
    assert!((settings(&[("post.processors", "")]).tables.reselects).is_empty());
    let listed = ("post.processors", "r");
    assert_has(error(&[listed]), "post.processors.r.type");
    for key in ["r.type", "post.processors.r.type"] {
        let pairs = [listed, (key, "com.example.Mine")];
        assert_has(error(&pairs), "`com.example.Mine` is not supported");
    }
    let mode = ("r.reselect.error.handling.mode", "skip");
    assert_has(error(&[listed, ("r.type", CLASS), mode]), "warn, fail");
    let slip = ("r.reselect.columns.inlcude.list", "S.T:A");
    assert_has(
        error(&[listed, ("r.type", CLASS), slip]),
        "did you mean r.reselect.columns.include.list?",
    );
}
