//! Labels that a table in the zip gives its images, as `train.csv` with `id,label` does.

use foldhash::HashMap;

use super::folders::{self, Placement, side_in};
use crate::cell::label::{side_named, words};
use crate::error::{counted, listed, quoted};
use crate::format::Input;
use crate::format::archive::{Zip, base_name, is_image_name, is_table_name};
use crate::options::Settings;
use crate::{Error, ErrorKind, Labels, Parsed, Table, Warning};

/// A zip with more tables has one for each image, and no list of them.
const MOST_TABLES: usize = 16;
const LABEL_WORDS: &[&str] = &["label", "labels", "class", "category", "target", "y"];

pub type ReadTable<'a> = &'a dyn Fn(&Input, &Settings) -> Result<Parsed, Error>;

#[derive(Default)]
pub struct Listing {
    /// The files that gave labels.
    pub tables: Vec<String>,
    /// By an image's path, its label and any side.
    entries: HashMap<String, (String, Option<&'static str>)>,
    pub warnings: Vec<Warning>,
}

impl Listing {
    /// `images` are the paths. Folders that are classes give way only to a column named as labels are.
    pub fn find(
        zip: &mut Zip,
        images: &[String],
        settings: &Settings,
        read_table: ReadTable,
    ) -> Result<Self, Error> {
        // A competition's sample submission lists its test images with a made-up label.
        let is_list = |name: &&String| {
            (is_table_name(name) || name.ends_with(".txt"))
                && !name.to_lowercase().contains("submission")
        };
        let mut names: Vec<String> = zip.names.iter().filter(is_list).cloned().collect();
        if names.len() > MOST_TABLES {
            names.retain(|name| name.ends_with(".csv"));
        }
        names.sort();
        names.truncate(MOST_TABLES);
        let mut listing = Self::default();
        if names.is_empty() && settings.label_column.is_none() {
            return Ok(listing);
        }
        let classes =
            folders::place(&images.iter().map(String::as_str).collect::<Vec<_>>()).labels.levels;
        let has_class_folders = classes.iter().filter(|class| side_in(class).is_none()).count() > 1;
        let (index, settings) =
            (Index::of(images), Settings { missing_codes: Some(Vec::new()), ..settings.clone() });
        for name in names {
            let table =
                match zip.unpack(&name, &settings).and_then(|file| read_table(&file, &settings)) {
                    Err(error)
                        if error.kind == ErrorKind::Invalid
                            && (has_class_folders || !name.ends_with(".csv")) =>
                    {
                        continue;
                    }
                    parsed => {
                        parsed
                            .map_err(|error| Error {
                                detail: format!("in {}, {error}", quoted(&name)),
                                ..error
                            })?
                            .table
                    }
                };
            let Some((key, paths)) = index.best_column(&table, &name)? else { continue };
            if let Some(labels) =
                labels(&table, key, &name, has_class_folders, settings.label_column)?
            {
                listing.add(&name, &paths, &labels, sides(&table)?.map(|(_, sides)| sides))?;
            }
        }
        match settings.label_column {
            Some(column) if listing.tables.is_empty() => {
                let detail = format!(
                    "no table in the zip lists its images and has the column {}",
                    quoted(column)
                );
                Err(Error::invalid("invalid_option", detail).on("label_column"))
            }
            _ => Ok(listing),
        }
    }

    /// `paths` has the image of each row, if the zip holds it.
    fn add(
        &mut self,
        table: &str,
        paths: &[Option<&str>],
        labels: &Labels,
        sides: Option<Labels>,
    ) -> Result<(), Error> {
        for (row, path) in paths.iter().enumerate() {
            let Some((path, label)) = path.zip(labels.get(row)) else { continue };
            let side = sides.as_ref().and_then(|sides| side_named(sides.get(row)?));
            let side = side
                .or_else(|| side_in(base_name(table)))
                .or_else(|| side_in(path.rsplit_once('/')?.0));
            if let Some((other, _)) = self
                .entries
                .insert(path.to_owned(), (label.to_owned(), side))
                .filter(|(other, _)| other != label)
            {
                let (image, other, label) = (quoted(path), quoted(&other), quoted(label));
                let detail = format!(
                    "{image} is labelled both {other} and {label}, but an image can have only one label"
                );
                return Err(Error::invalid("ambiguous_labels", detail).on("label_column"));
            }
        }
        if let count @ 1.. = paths.iter().filter(|path| path.is_none()).count() {
            let detail = format!(
                "No one image of the zip matches {} of {}.",
                counted(count, "row"),
                quoted(table)
            );
            self.warnings.push(Warning::new("absent_images", detail));
        }
        self.tables.push(table.to_owned());
        Ok(())
    }

    /// `None` if no table gave labels.
    pub fn place(&self, paths: &[&str]) -> Option<Placement> {
        let entries = || paths.iter().map(|&path| self.entries.get(path));
        let sides: Labels =
            entries().map(|entry| entry.and_then(|&(_, side)| side).unwrap_or_default()).collect();
        let has_sides =
            sides.levels.len() > 1 && self.entries.values().all(|(_, side)| side.is_some());
        (!self.tables.is_empty()).then(|| Placement {
            labels: entries().map(|entry| entry.map_or("", |(label, _)| label)).collect(),
            sides: has_sides.then_some(sides),
            doubt: None,
            may_be_quantity: true,
        })
    }
}

/// The paths of the images, by their names without folders or extension.
struct Index<'a>(HashMap<&'a str, Vec<&'a str>>);

fn without_extension(path: &str) -> &str {
    path.rsplit_once('.').filter(|_| is_image_name(path)).map_or(path, |(stem, _)| stem)
}

/// A column, and the image that it names in each row.
type Key<'a> = (usize, Vec<Option<&'a str>>);

impl<'a> Index<'a> {
    /// Paths may share a name by the thousand, as in `scan_17/image.png`, and are then told apart by
    /// their last folder.
    fn of(images: &'a [String]) -> Self {
        let mut index: HashMap<&str, Vec<&str>> = HashMap::default();
        for path in images {
            for ending in endings(path) {
                index.entry(ending).or_default().push(path);
            }
        }
        Self(index)
    }

    /// The one image that a cell of `table` names: by its folder too, or else on the table's side.
    fn image(&self, cell: &str, table: &str) -> Option<&'a str> {
        const MOST_ALIKE: usize = 64;
        let cell = cell.replace('\\', "/");
        let paths = endings(&cell)
            .find_map(|ending| self.0.get(ending))
            .filter(|paths| paths.len() <= MOST_ALIKE)?;
        let only = |is_meant: &dyn Fn(&str) -> bool| {
            let mut meant = paths.iter().filter(|path| is_meant(path));
            meant.next().filter(|_| meant.next().is_none()).copied()
        };
        only(&|_| true)
            .or_else(|| only(&|path| path.ends_with(cell.trim_start_matches("./"))))
            .or_else(|| {
                only(&|path| side_in(table).is_some_and(|side| side_in(path) == Some(side)))
            })
    }

    /// The column that names the most images, if it names half of them or does so in half its rows.
    fn best_column(&self, table: &Table, name: &str) -> Result<Option<Key<'a>>, Error> {
        let (mut best, mut most) = (None, (false, 0));
        for column in 0..table.columns().len() {
            let Labels { levels, codes } = table.labels(column)?.into_owned();
            let images: Vec<_> = levels.iter().map(|level| self.image(level, name)).collect();
            // Row numbers may match files named by number too.
            let score =
                (levels.iter().any(|level| is_image_name(level)), images.iter().flatten().count());
            if score > most
                && 2 * score.1 >= levels.len().max(table.rows() / 4).min(self.0.len() / 2)
                && score.1 > 0
            {
                let paths = codes.iter().map(|&code| images.get(code as usize).copied().flatten());
                (best, most) = (Some((column, paths.collect())), score);
            }
        }
        Ok(best)
    }
}

/// Of `a/b/c.png`: `b/c`, and then `c`.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    let stem = without_extension(path);
    let mut starts = stem.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]);
    let (name, folder) = (starts.next(), starts.next());
    folder.into_iter().chain(name).map(move |start| &stem[start..])
}

/// A column of `train`, `test` and the like.
fn sides(table: &Table) -> Result<Option<(usize, Labels)>, Error> {
    for (column, _) in table
        .columns()
        .iter()
        .enumerate()
        .filter(|(_, profile)| profile.distinct.is_some_and(|count| count <= 3))
    {
        let labels = table.labels(column)?;
        if labels.levels.iter().all(|level| side_named(level).is_some()) {
            return Ok(Some((column, labels.into_owned())));
        }
    }
    Ok(None)
}

/// `None` if the table has none, as that of the test images often has not.
fn labels(
    table: &Table,
    key: usize,
    name: &str,
    has_class_folders: bool,
    asked: Option<&str>,
) -> Result<Option<Labels>, Error> {
    let (profiles, side) = (table.columns(), sides(table)?.map(|(column, _)| column));
    let is_other =
        |&column: &usize| column != key && Some(column) != side && !profiles[column].identifier;
    let others: Vec<usize> = (0..profiles.len()).filter(is_other).collect();
    let is_named = |column: &&usize| {
        words(&profiles[**column].name).iter().any(|word| LABEL_WORDS.contains(&&**word))
    };
    let is_exact =
        |column: &&usize| LABEL_WORDS.contains(&&*profiles[**column].name.to_lowercase());
    let named: Vec<_> = others
        .iter()
        .find(is_exact)
        .map_or_else(|| others.iter().filter(is_named).collect(), |exact| vec![exact]);
    let column = match (asked, &named[..], &others[..]) {
        (Some(asked), ..) => table.position(asked),
        (None, [only], _) => Some(**only),
        _ if has_class_folders || others.is_empty() => None,
        (None, _, [only]) => Some(*only),
        _ => {
            let classes = super::one_hot(table, &others, |column| profiles[column].name.clone())?;
            let all =
                listed(others.iter().map(|&column| quoted(&profiles[column].name)), others.len());
            let detail = format!(
                "{} lists the images with {all}; name the labels with `label_column`",
                quoted(name)
            );
            return classes
                .map(Some)
                .ok_or_else(|| Error::invalid("ambiguous_labels", detail).on("label_column"));
        }
    };
    column.map(|column| Ok(table.labels(column)?.into_owned())).transpose()
}
