//! Builds and submits the contenders whose topology is written in Java.

use std::process::Command;

use storm_core::{Error, Result};

use crate::cluster::{Job, Kind, folder};

const SOURCES: [&str; 9] = [
    "Combined",
    "Exclaim",
    "WordCount",
    "Book",
    "Single",
    "Packed",
    "Paced",
    "Shells",
    "Numbered",
];

/// `style` is `single`, `packed`, `combined`, `paced`, `drpc`, `numbered`, or `shells` and the command that each component is.
pub fn submit(style: &[&str], job: &Job) -> Result<()> {
    let (classes, jar) = (job.folder.join("classes"), job.folder.join("job.jar"));
    let storm = format!("{}/lib/*", folder("STORM_HOME")?.display());
    let source = |name| format!("{}/storm/java/{name}.java", env!("CARGO_MANIFEST_DIR"));
    run(Command::new("javac")
        .args([
            "-Xlint:all,-path,-serial",
            "-Werror",
            "-proc:none",
            "-cp",
            &storm,
            "-d",
        ])
        .arg(&classes)
        .args(SOURCES.map(source)))?;
    run(Command::new("jar")
        .arg("cf")
        .arg(&jar)
        .arg("-C")
        .arg(&classes)
        .arg("."))?;

    let (jar, conf) = (jar.display(), folder("STORM_CONF_DIR")?);
    run(Command::new("java")
        .arg(format!("-Dstorm.jar={jar}"))
        .args(["-cp", &format!("{storm}:{}:{jar}", conf.display())])
        .args(["WordCount", &job.name])
        .arg(&job.folder)
        .args([job.workers.into(), job.warm_secs, job.measured_secs].map(|n| n.to_string()))
        .arg(
            job.kind
                .forwarders()
                .map_or("split".into(), |n| n.to_string()),
        )
        .args(style)
        .args(match job.kind {
            Kind::Failures(one_in) => Some(one_in.to_string()),
            _ => None,
        }))
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = (command.output()).map_err(|error| Error::from(error).context(&program))?;
    match output.status.success() {
        true => Ok(()),
        false => Err(format!("{program}: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}
