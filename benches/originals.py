"""The programs that Quinlan's learners follow: R's C50 and Weka. Each is run, never linked."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

WEKA = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))

C50 = """
suppressMessages(library(C50))
source("options.R")
table <- read.csv("table.csv")
for (name in names(levels)) {
    table[[name]] <- factor(table[[name]], seq_len(levels[[name]]) - 1, ordered = name %in% ordered)
}
X <- table[!names(table) %in% c("y", "w")]
if (!is.null(table$w)) options$weights <- table$w[1:rows]
timed <- function(name, call) {
    once <- function(i) {
        start <- Sys.time()
        call()
        as.numeric(Sys.time() - start, units = "secs")
    }
    cat(name, ",", min(sapply(1:repeats, once)), "\n", sep = "", file = "times.csv", append = TRUE)
}
training <- c(list(X[1:rows, , drop = FALSE], table$y[1:rows]), options)
test <- X[-(1:rows), , drop = FALSE]
timed("fit", function() model <<- do.call(C5.0, training))
timed("predict", function() classes <<- predict(model, test))
shares <- NA
if (is.null(options$costs)) timed("proba", function() shares <<- predict(model, test, type="prob"))
for (size in c(1, 10, 100)) timed(paste(size, "rows"), function() predict(model, head(test, size)))
# The call holds the training table.
model$call <- NULL
timed("save", function() saveRDS(model, "model", compress = FALSE))
timed("load", function() readRDS("model"))
write.csv(data.frame(as.integer(classes) - 1, shares), "out.csv", row.names = FALSE)
cat(mean(model$size, na.rm = TRUE), "\n", model$output)
"""

J48 = """
import java.io.*;
import weka.classifiers.Classifier;
import weka.core.*;

class Run {
    interface Call { void run() throws Exception; }

    static int repeats;

    static void timed(String name, Call call) throws Exception {
        double seconds = 1e9;
        for (int i = 0; i < repeats; i++) {
            long start = System.nanoTime();
            call.run();
            seconds = Math.min(seconds, (System.nanoTime() - start) / 1e9);
        }
        try (Writer out = new FileWriter("times.csv", true)) {
            out.write(name + "," + seconds + "\\n");
        }
    }

    public static void main(String[] args) throws Exception {
        Instances all = new Instances(new FileReader("table.arff"));
        if (all.attribute("w") != null) {
            int w = all.attribute("w").index();
            for (int row = 0; row < all.numInstances(); row++) {
                all.instance(row).setWeight(all.instance(row).value(w));
            }
            all.deleteAttributeAt(w);
        }
        all.setClassIndex(all.numAttributes() - 1);
        int rows = Integer.parseInt(args[1]), tests = all.numInstances() - rows;
        repeats = Integer.parseInt(args[2]);
        Instances training = new Instances(all, 0, rows), test = new Instances(all, rows, tests);
        Classifier model = Classifier.forName(args[0], new String[0]);
        int[] classes = new int[tests];
        timed("fit", () -> model.buildClassifier(training));
        for (int size : new int[] {tests, 1, 10, 100}) {
            timed(size == tests ? "predict" : size + " rows", () -> {
                for (int row = 0; row < Math.min(size, tests); row++) {
                    classes[row] = (int) model.classifyInstance(test.instance(row));
                }
            });
        }
        timed("proba", () -> {
            for (int row = 0; row < tests; row++) model.distributionForInstance(test.instance(row));
        });
        timed("save", () -> SerializationHelper.write("model", model));
        timed("load", () -> SerializationHelper.read("model"));
        try (PrintWriter out = new PrintWriter("out.csv")) {
            out.println("class");
            for (int each : classes) out.println(each);
        }
        double size = ((AdditionalMeasureProducer) model).getMeasure("measureNumRules");
        System.out.print(size + "\\n" + model);
    }
}
"""


class Result(NamedTuple):
    """Each call's best time leaves out starting the program and reading the table."""

    seconds: dict
    size: float
    classes: np.ndarray
    shares: np.ndarray
    printed: str


def coded(X, y, X_test, weights):
    """Both tables as numbers under plain names, and each category's number of levels."""
    table = pd.concat([pd.DataFrame(X), pd.DataFrame(X_test)], ignore_index=True)
    table.columns = [f"x{at}" for at in range(table.shape[1])]
    table["y"] = pd.Categorical(np.pad(y, (0, len(X_test))))
    if weights is not None:
        table["w"] = np.pad(weights, (0, len(X_test)))
    kinds = table.select_dtypes("category").dtypes
    for name in kinds.index:
        table[name] = table[name].cat.codes.astype("Int64").replace(-1, None)
    levels = {name: len(kind.categories) for name, kind in kinds.items()}
    return table, levels, [name for name, kind in kinds.items() if kind.ordered]


def run(command, files):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
        predicted = pd.read_csv(Path(folder, "out.csv")).to_numpy()
        seconds = pd.read_csv(Path(folder, "times.csv"), header=None, index_col=0)[1].to_dict()
    size, _, printed = output.stdout.partition("\n")
    return Result(seconds, float(size), predicted[:, 0], predicted[:, 1:], printed)


def c50(X, y, X_test, options="", repeats=1, weights=None):
    """`options` are arguments of R's `C5.0`, in R. `y` numbers the classes from 0."""
    table, levels, ordered = coded(X, y, X_test, weights)
    settings = f"""
        rows <- {len(y)}; repeats <- {repeats}; options <- list({options})
        levels <- list({", ".join(f"{name} = {count}" for name, count in levels.items())})
        ordered <- c({json.dumps(ordered)[1:-1]})
    """
    files = {"run.R": C50, "options.R": settings, "table.csv": table.to_csv(index=False)}
    return run(["Rscript", "run.R"], files)


def weka(X, y, X_test, learner, repeats=1, weights=None):
    """`learner` is `trees.J48` or `rules.PART`."""
    if not WEKA.exists():
        pytest.skip("Weka is not installed")
    table, levels, _ = coded(X, y, X_test, weights)
    kinds = {name: f"{{{','.join(map(str, range(count)))}}}" for name, count in levels.items()}
    header = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in table)
    rows = table.to_csv(index=False, header=False, na_rep="?")
    arguments = [f"weka.classifiers.{learner}", str(len(y)), str(repeats)]
    files = {"Run.java": J48, "table.arff": f"@relation table\n{header}@data\n{rows}"}
    return run(
        ["java", "-Xss1g", "-XX:MaxRAMPercentage=60", "-cp", str(WEKA), "Run.java", *arguments],
        files,
    )
