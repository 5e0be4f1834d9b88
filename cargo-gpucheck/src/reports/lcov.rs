//! An lcov tracefile of the kernels' source lines. A line's count is the number of tests that reached it.

use std::fmt::Write as _;

use super::View;

/// `genhtml` stops at a file that it cannot open, and the format cannot hold a path with a control character.
pub(super) fn render(view: &View<'_>) -> String {
    let mut text = String::new();
    let is_there = |path: &String| !path.contains(char::is_control) && view.top.join(path).is_file();
    for (path, lines) in view.report.coverage.files.iter().filter(|(path, _)| is_there(path)) {
        let _ = writeln!(text, "TN:\nSF:{path}");
        text.extend(lines.0.iter().map(|(line, tests)| format!("DA:{line},{tests}\n")));
        let _ = writeln!(text, "LF:{}\nLH:{}\nend_of_record", lines.0.len(), lines.reached());
    }
    text
}
