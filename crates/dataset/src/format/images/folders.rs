//! What the folders of a zip say of each image in it: its class, and its side of a split.

use crate::Labels;

pub struct Placement {
    pub labels: Labels,
    /// If every image is in a folder such as `train` or `test`.
    pub sides: Option<Labels>,
}

/// The class is the outermost folder that is neither around all the images nor a side of a split.
pub fn place(paths: &[&str]) -> Placement {
    let folders: Vec<Vec<&str>> = paths.iter().map(|path| folders_of(path)).collect();
    let skip_wrappers = |mut depth: usize| {
        // The last folder is no wrapper, but the class of a set that has only one.
        let wraps = |depth: usize| {
            folders.iter().all(|path| path.get(depth) == folders[0].get(depth))
                && folders.iter().any(|path| path.len() > depth + 1)
        };
        while wraps(depth) {
            depth += 1;
        }
        depth
    };
    let top = skip_wrappers(0);
    let sides: Option<Vec<&str>> = folders.iter().map(|path| side(path.get(top)?)).collect();
    // With nothing below them, `train` and `test` are classes like any other.
    let sides = sides.filter(|_| folders.iter().any(|path| path.len() > top + 1));
    let depth = if sides.is_some() { skip_wrappers(top + 1) } else { top };
    let label = |path: &Vec<&str>| {
        // An archive of each side, unpacked, often repeats the side's name.
        let repeats = |name: &&&str| sides.is_some() && **name == path[top];
        path.iter().skip(depth).find(|name| !repeats(name)).copied().unwrap_or("").to_owned()
    };
    Placement { labels: folders.iter().map(label).collect(), sides: sides.map(Labels::from_iter) }
}

fn folders_of(path: &str) -> Vec<&str> {
    let mut names: Vec<&str> = path.split(['/', '\\']).collect();
    names.pop();
    names.retain(|name| !matches!(*name, "" | "."));
    names
}

fn side(folder: &str) -> Option<&'static str> {
    let folder = folder.to_ascii_lowercase();
    match folder.trim_end_matches("set").trim_end_matches(['_', '-', ' ']) {
        "train" | "training" => Some("train"),
        "val" | "valid" | "validation" | "dev" => Some("validation"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}
