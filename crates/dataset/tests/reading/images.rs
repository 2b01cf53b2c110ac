//! Image sets. `tests/fixtures/make_images.py` wrote the files.

use fitwell_dataset::{PixelFormat, Table, png};
use image::{DynamicImage, ImageBuffer, ImageFormat, Luma, Rgba};

use super::*;

fn pixels(table: &Table, row: usize) -> Vec<u8> {
    let format = table.pixel_format().unwrap();
    let mut bytes = vec![0; format.bytes()];
    table.copy_image(row, &format, &mut bytes).unwrap();
    bytes
}

fn column(parsed: &Parsed, name: &str) -> Vec<String> {
    let labels = parsed.table.labels(parsed.table.position(name).unwrap()).unwrap();
    (0..parsed.table.rows()).map(|row| labels.get(row).unwrap_or("").to_owned()).collect()
}

fn dots(paths: &[&str]) -> Vec<u8> {
    let dot = png([1, 1, 1], &[9]);
    zip(&paths.iter().map(|&path| (path, &dot[..])).collect::<Vec<_>>())
}

#[test]
fn a_picture_is_the_same_however_it_was_saved() {
    let parsed = read(fixture("photos.zip"));
    assert_eq!(parsed.table.pixel_format().unwrap().shape, [16, 24, 3]);
    assert_eq!(parsed.table.columns()[1].classes.as_deref().unwrap(), ["clear", "colour", "grey"]);
    assert_eq!(
        (parsed.table.rows(), codes(&parsed)),
        (12, vec!["unreadable_images", "other_files"])
    );
    let unreadable = detail(&parsed, "unreadable_images");
    assert!(unreadable.contains("`photos/grey/cut.png` (it is damaged)"), "{unreadable}");
    assert!(unreadable.contains("moving.gif` (it is neither"), "{unreadable}");
    for (row, (label, file)) in
        column(&parsed, "label").iter().zip(column(&parsed, "file")).enumerate()
    {
        let expected: [[u8; 3]; 2] = match label.as_str() {
            "colour" => [[200, 30, 30], [30, 30, 200]],
            "grey" => [[81; 3], [49; 3]],
            _ => [[200, 30, 30], [255; 3]],
        };
        let image = pixels(&parsed.table, row);
        for (x, expected) in [2, 21].into_iter().zip(expected) {
            let found = &image[(8 * 24 + x) * 3..][..3];
            assert!(
                found.iter().zip(expected).all(|(a, b)| a.abs_diff(b) < 8),
                "{file}: {found:?}"
            );
        }
    }
}

#[test]
fn folders_give_the_classes_and_the_split() {
    let check = |paths: &[&str], labels: &[&str], sides: Option<&[&str]>| {
        let parsed = read(dots(paths));
        assert_eq!(column(&parsed, "label"), labels, "{paths:?}");
        let found = parsed.table.position("split").map(|_| column(&parsed, "split"));
        assert_eq!(json!(found), json!(sides), "{paths:?}");
    };
    check(&["dog/1.png", "cat/1.png"], &["cat", "dog"], None);
    let sides = ["test", "train", "train", "validation"];
    let inside = ["a/cat/test/1.png", "a/cat/train/1.png", "a/dog/train/1.png", "a/dog/val/1.png"];
    check(&inside, &["cat", "cat", "dog", "dog"], Some(&sides));
    check(&["a/b/cat/1.png", "a/b/dog/old/1.png"], &["cat", "dog"], None);
    check(&["a\\cat\\1.png", "a\\dog\\1.png"], &["cat", "dog"], None);
    check(&["a/cat/1.png", "a/cat/2.png"], &["cat", "cat"], None);
    check(&["a/1.png", "a/cat/1.png"], &["", "cat"], None);
    check(&["e\u{301}/1.png", "é/2.png"], &["é", "é"], None);
    check(&["test/1.png", "train/1.png"], &["test", "train"], None);
    check(&["train/cat/1.png", "train/dog/1.png"], &["cat", "dog"], None);
    let sides = ["test", "train", "validation"];
    check(
        &["a/Test/1.png", "a/train/cat/1.png", "a/val/dog/1.png"],
        &["", "cat", "dog"],
        Some(&sides),
    );
    let repeated = ["test_set/test_set/cat/1.png", "training_set/training_set/dog/1.png"];
    check(&repeated, &["cat", "dog"], Some(&sides[..2]));
    check(
        &["a/1.png", "a/1.txt", "b/1.png", "b/1.txt", "b/2.png", "b/2.txt"],
        &["a", "b", "b"],
        None,
    );
    check(&["all/cat/1.png", "all/dog/1.png", "cover.png"], &["cat", "dog", ""], None);
    check(&["pred/1.png", "train/cat/1.png", "train/dog/1.png"], &["", "cat", "dog"], None);
    check(&["car/old/1.png", "train/old/1.png"], &["car", "train"], None);
    let with_strays = ["cover.png", "pred/1.png", "seg_test/cat/1.png", "seg_train/dog/1.png"];
    check(&with_strays, &["", "", "cat", "dog"], Some(&["", "", "test", "train"]));
    assert!(detail(&read(dots(&with_strays)), "no_labels").contains("`pred/1.png`"));
    let by_year = ["2025/cat/1.png", "2025/dog/1.png", "2026/cat/1.png", "2026/dog/1.png"];
    assert_eq!(codes(&read(dots(&by_year))), ["nested_folders"]);
    check(&["c\x1bat/1.png", "dog/1.png"], &["cat", "dog"], None);
    assert_eq!(codes(&read(dots(&["1.png", "2.png"]))), ["no_labels"]);
}

#[test]
fn arrays_give_the_same_images_in_any_layout() {
    for name in ["images", "images_unit", "images_planes", "images_fortran"] {
        let parsed = read(fixture(&format!("{name}.npz")));
        assert_eq!(parsed.table.pixel_format().unwrap().shape, [4, 5, 3], "{name}");
        assert_eq!(pixels(&parsed.table, 1), Vec::from_iter(60..120), "{name}");
        assert_eq!(column(&parsed, "label"), ["2", "0", "2"], "{name}");
    }
}

#[test]
fn an_unusual_range_is_kept_and_can_be_converted() {
    let table = read(fixture("images_centred.npz")).table;
    let format = table.pixel_format().unwrap();
    assert_eq!(
        (format.shape, format.range, table.columns()[1].kind),
        ([4, 5, 1], [-5.0, 12.7], ColumnType::Number)
    );
    let mut bytes = [0; 20];
    table.copy_image(1, &PixelFormat { range: [-5.0, 20.5], ..format }, &mut bytes).unwrap();
    assert!(
        bytes.iter().zip((60..).step_by(3)).all(|(byte, value)| byte.abs_diff(value) <= 1),
        "{bytes:?}"
    );
}

#[test]
fn a_model_gets_its_own_shape_in_the_order_of_the_zip() {
    let expected = vec![read(fixture("images.npz")).table.reading(0)];
    let options = ReadOptions { expected, ..ReadOptions::default() };
    let parsed = try_read(dots(&["2.png", "10.png"]), &options).unwrap();
    assert_eq!(
        (column(&parsed, "file"), codes(&parsed)),
        (vec!["2.png".into(), "10.png".into()], vec![])
    );
    assert_eq!(pixels(&parsed.table, 1), [9; 60]);
    assert_eq!(pixels(&try_read(png([1, 1, 1], &[7]), &options).unwrap().table, 0), [7; 60]);
}

#[test]
fn large_images_are_scaled_down_and_survive_storing() {
    let parsed = read(zip(&[("a/1.png", &png([100, 400, 1], &[77; 40_000]))]));
    let mut file = tempfile::NamedTempFile::new().unwrap();
    parsed.table.save(&mut file).unwrap();
    let stored = Table::open(file.path()).unwrap();
    assert_eq!(
        (stored.columns()[0].shape, pixels(&stored, 0)),
        (Some([32, 128, 1]), vec![77; 4096])
    );
    assert_eq!(stored.row_values(0..1), parsed.table.row_values(0..1));
}

#[test]
fn a_thin_image_costs_no_more_than_its_pixels() {
    let expected =
        vec![read(zip(&[("a/1.png", &png([128, 128, 1], &[0; 128 * 128]))])).table.reading(0)];
    let options = ReadOptions { expected, ..ReadOptions::default() };
    let thin = |width| try_read(png([1, width, 1], &vec![5; width]), &options);
    assert_eq!(pixels(&thin(60_000).unwrap().table, 0), [5; 128 * 128]);
    assert_eq!(thin(70_000).unwrap_err().code, "too_many_pixels");
}

#[test]
fn limits_are_checked_before_any_pixel_is_decoded() {
    let refusal = |limits: Limits| {
        read_bytes(&fixture("photos.zip"), &ReadOptions::default(), &limits).unwrap_err()
    };
    let one = refusal(Limits { image_pixels: 100_000, ..Limits::default() });
    assert_eq!((one.code, one.detail.contains("large.png")), ("too_many_pixels", true));
    assert_eq!(
        refusal(Limits { set_pixels: 121_000, ..Limits::default() }).code,
        "too_many_pixels"
    );
    assert_eq!(refusal(Limits { images: 13, ..Limits::default() }).code, "too_many_images");
    assert_eq!(
        refusal(Limits { table_bytes: 10_000, ..Limits::default() }).code,
        "table_too_large"
    );
}

#[test]
fn a_wild_pixel_does_not_flatten_the_others() {
    let range = |wild: &[f32]| {
        let mut span = fitwell_dataset::Span::EMPTY;
        (0..500)
            .map(|step| step as f32 / 500.0)
            .chain(wild.iter().copied())
            .for_each(|x| span.add(x));
        span.range()
    };
    assert_eq!([range(&[200.0]), range(&[-9999.0, 9999.0])], [[0.0, 1.0]; 2]);
    assert_eq!([range(&[3.0]), range(&[9999.0; 50])], [[0.0, 3.0], [0.0, 9999.0]]);
}

fn saved(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = std::io::Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// The pixels of `file` for a model of `set`, and for one that 0.1.0 trained on bytes.
fn as_predicted(set: &Parsed, file: &[u8]) -> [Vec<u8>; 2] {
    let mut old = json!(set.table.reading(0));
    old["notation"]["pixels"]["range"] = json!([0, 255]);
    old.as_object_mut().unwrap().remove("revision");
    [set.table.reading(0), serde_json::from_value(old).unwrap()].map(|reading| {
        let options = ReadOptions { expected: vec![reading], ..ReadOptions::default() };
        pixels(&try_read(file, &options).unwrap().table, 0)
    })
}

#[test]
fn sixteen_bits_keep_the_contrast_of_the_values_that_they_use() {
    let scan = |values: [u16; 2]| {
        saved(
            ImageBuffer::<Luma<u16>, _>::from_raw(2, 1, values.to_vec()).unwrap(),
            ImageFormat::Png,
        )
    };
    let set = read(zip(&[("a/1.png", &scan([1000, 1020])), ("b/1.png", &scan([1100, 1255]))]));
    assert_eq!([0, 1].map(|row| pixels(&set.table, row)), [[0, 20], [100, 255]]);
    assert_eq!(as_predicted(&set, &scan([1028, 1100])), [[28, 100], [4, 4]]);
}

#[test]
fn a_white_drawing_on_nothing_shows() {
    let drawing = |shade| {
        saved(
            ImageBuffer::from_fn(2, 1, |x, _| Rgba([shade, shade, shade, 255 * x as u8])),
            ImageFormat::Png,
        )
    };
    let set = read(zip(&[("a/1.png", &drawing(255)), ("b/1.png", &drawing(0))]));
    let (on_black, on_white) = (vec![0, 0, 0, 255, 255, 255], vec![255, 255, 255, 0, 0, 0]);
    assert_eq!([0, 1].map(|row| pixels(&set.table, row)), [on_black.clone(), on_white]);
    assert_eq!(as_predicted(&set, &drawing(255)), [on_black, vec![255; 6]]);
}

#[test]
fn a_jpeg_that_is_cut_short_is_left_out_and_one_with_a_trailer_is_not() {
    let whole =
        saved(ImageBuffer::from_fn(64, 64, |x, y| Luma([(x * y * 37) as u8])), ImageFormat::Jpeg);
    let (cut, longer) = (&whole[..whole.len() / 2], [&whole[..], b"a video"].concat());
    let parsed = read(zip(&[("a/1.jpg", &whole), ("a/2.jpg", cut), ("b/3.jpg", &longer)]));
    assert_eq!(column(&parsed, "file"), ["a/1.jpg", "b/3.jpg"]);
    assert!(detail(&parsed, "unreadable_images").contains("`a/2.jpg` (it is cut short)"));
}

#[test]
fn a_table_in_the_zip_gives_the_labels() {
    let dot = png([1, 1, 1], &[9]);
    let with_tables = |images: &[&str], tables: &[(&str, &str)]| {
        let images = images.iter().map(|&path| (path, &dot[..]));
        zip(&images
            .chain(tables.iter().map(|&(name, text)| (name, text.as_bytes())))
            .collect::<Vec<_>>())
    };
    let images = ["test/1.png", "train/1.png", "train/2.png", "train/3.png"];
    for train in [
        "id,label\n1.png,cat\n2.png,dog\n3.png,cat\n",
        "id,breed\n3,cat\n2,dog\n1,cat\n",
        "width,path,class\n1,data\\train\\1.png,cat\n1,data\\train\\2.png,dog\n1,data\\train\\3.png,cat\n",
        "id,cat,dog\n1,1,0\n2,0,1\n3,1,0\n",
    ] {
        let tables = [
            ("train.csv", train),
            ("test.csv", "id\n1\n"),
            ("sample_submission.csv", "id,label\n1,dog\n"),
        ];
        let parsed = read(with_tables(&images, &tables));
        assert_eq!(column(&parsed, "label"), ["", "cat", "dog", "cat"], "{train}");
        assert_eq!(parsed.table.position("split"), None);
    }
    let both = [("train.csv", "id,y\n1,0.5\n2,1\n3,2\n"), ("test.csv", "id,y\n1,4\n")];
    let parsed = read(with_tables(&images, &both));
    assert_eq!(*parsed.table.numbers(1).unwrap(), [4.0, 0.5, 1.0, 2.0]);
    assert_eq!(column(&parsed, "split"), ["test", "train", "train", "train"]);

    let notes = [("notes.csv", "file,age,town\n1.png,3,Rome\n2.png,4,Oslo\n3.png,5,Rome\n")];
    let flat = with_tables(&images[1..], &notes);
    assert_eq!(
        try_read(&flat, &ReadOptions::default()).unwrap_err().field.unwrap(),
        "label_column"
    );
    let chosen = try_read(&flat, &options(json!({"label_column": "town"}))).unwrap();
    assert_eq!(column(&chosen, "label"), ["Rome", "Oslo", "Rome"]);
    let in_folders = read(with_tables(&["cat/1.png", "cat/2.png", "dog/3.png"], &notes));
    assert_eq!(column(&in_folders, "label"), ["cat", "cat", "dog"]);
    let twice = with_tables(&images[1..], &[("a.csv", "id,label\n1,cat\n1,dog\n2,cat\n3,dog\n")]);
    assert_eq!(try_read(twice, &ReadOptions::default()).unwrap_err().code, "ambiguous_labels");
}
