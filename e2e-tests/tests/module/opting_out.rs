//! Opting out, and back in.

use crate::support::*;

#[rstest]
fn after_an_opt_out_the_stamps_stay_until_the_next_edit(
    #[values(None, Some("false"))] track: Option<&str>,
    #[values("annotation", "env")] stamp: &str,
) {
    let mut shop = running(json!({"stamp": stamp}));
    assert_stays(
        shop.annotate("restamp/track", track),
        &["no longer tracked; its stamps go with the next edit of the pod template"],
    );
    shop.set_level("info");
    assert_untouched(shop.touch());
    let mut manifest = web(track.map_or(json!({}), |track| json!({"restamp/track": track})));
    assert_quiet(shop.write(manifest.clone()));
    assert_eq!(shop.set_image("app:2").warnings, NONE);
    container(&mut manifest)["image"] = "app:2".into();
    assert_eq!(shop.stored, manifest);
}

#[test]
fn opting_back_in_restarts_nothing() {
    let mut shop = running(json!(null));
    shop.annotate("restamp/track", None);
    assert_stays(
        shop.annotate("restamp/track", Some("true")),
        &["recorded without a restart: now tracking configmap/app-config, secret/db"],
    );
}

#[test]
fn under_on_change_an_opt_out_keeps_its_stamps_through_an_edit() {
    let mut shop = running(json!({"refreshStamps": "onChange"}));
    assert_stays(
        shop.annotate("restamp/track", None),
        &["no longer tracked; its stamps stay while refreshStamps is onChange"],
    );
    shop.set_image("app:2");
    assert_eq!(shop.stamps()["checksum/secret-db"], DB_DIGEST);
}

#[test]
fn an_opt_out_restarts_nothing_even_where_stamps_are_always_refreshed() {
    assert!(!running(json!({"refreshStamps": "always"})).annotate("restamp/track", None).rolled);
}
