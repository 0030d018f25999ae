//! Standard output, and the log and progress displays that share standard error.

use std::io::{self, Write};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Standard error. Log lines scroll above whatever is being redrawn.
#[derive(Clone, Default)]
pub(super) struct Terminal(MultiProgress);

impl Terminal {
    /// Logs what `RUST_LOG` asks for, unless the program has installed a subscriber of its own.
    pub(super) fn log_here(&self) {
        let wanted = std::env::var("RUST_LOG").ok().filter(|it| !it.is_empty());
        let filter = wanted.and_then(|wanted| wanted.parse().ok());
        let filter = filter.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
        let terminal = self.clone();
        let lines = tracing_subscriber::fmt::layer()
            .with_ansi(console::colors_enabled_stderr())
            .with_target(false)
            .with_writer(move || terminal.clone());
        let subscriber = tracing_subscriber::registry().with(lines).with(filter);
        let _ = subscriber.try_init();
    }

    /// A display that is drawn on a terminal only.
    pub(super) fn display(&self, template: &str) -> ProgressBar {
        let style = ProgressStyle::with_template(template).expect("our templates are valid");
        self.0.add(ProgressBar::no_length().with_style(style))
    }

    /// A remark for the person who watches. One that cannot be shown stops nothing.
    pub(super) fn say(&self, remark: impl std::fmt::Display) {
        let _ = self.0.suspend(|| writeln!(io::stderr(), "{remark}"));
    }
}

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints a command's result. A reader that has seen enough, as `head` has, is no error.
pub(super) fn print(lines: impl IntoIterator<Item: std::fmt::Display>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let printed = (lines.into_iter()).try_for_each(|line| writeln!(stdout, "{line}"));
    printed.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}
