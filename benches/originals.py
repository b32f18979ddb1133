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
X <- table[names(table) != "y"]
fit <- function() do.call(C5.0, c(list(X[1:rows, , drop = FALSE], table$y[1:rows]), options))
seconds <- min(sapply(1:repeats, function(i) system.time(model <<- fit())[["elapsed"]]))
test <- X[-(1:rows), , drop = FALSE]
shares <- if (is.null(options$costs)) predict(model, test, type = "prob") else NA
write.csv(data.frame(as.integer(predict(model, test)) - 1, shares), "out.csv", row.names = FALSE)
cat(seconds, mean(model$size, na.rm = TRUE), "\n", model$output)
"""

J48 = """
import java.io.*;
import weka.classifiers.Classifier;
import weka.core.*;

class Run {
    public static void main(String[] args) throws Exception {
        Instances all = new Instances(new FileReader("table.arff"));
        all.setClassIndex(all.numAttributes() - 1);
        int rows = Integer.parseInt(args[1]);
        Instances training = new Instances(all, 0, rows);
        Classifier model = Classifier.forName(args[0], new String[0]);
        double seconds = 1e9;
        for (int i = 0; i < Integer.parseInt(args[2]); i++) {
            long start = System.nanoTime();
            model.buildClassifier(training);
            seconds = Math.min(seconds, (System.nanoTime() - start) / 1e9);
        }
        try (PrintWriter out = new PrintWriter("out.csv")) {
            out.println("class");
            for (int row = rows; row < all.numInstances(); row++) {
                out.println((int) model.classifyInstance(all.instance(row)));
            }
        }
        double size = ((AdditionalMeasureProducer) model).getMeasure("measureNumRules");
        System.out.print(seconds + " " + size + "\\n" + model);
    }
}
"""


class Result(NamedTuple):
    """The best time of the fits, which leaves out starting the program and reading the table."""

    seconds: float
    size: float
    classes: np.ndarray
    shares: np.ndarray
    printed: str


def coded(X, y, X_test):
    """Both tables as numbers under plain names, and each category's number of levels."""
    table = pd.concat([pd.DataFrame(X), pd.DataFrame(X_test)], ignore_index=True)
    table.columns = [f"x{at}" for at in range(table.shape[1])]
    table["y"] = pd.Categorical(np.pad(y, (0, len(X_test))))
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
    figures, _, printed = output.stdout.partition("\n")
    return Result(*map(float, figures.split()), predicted[:, 0], predicted[:, 1:], printed)


def c50(X, y, X_test, options="", repeats=1):
    """`options` are arguments of R's `C5.0`, in R. `y` numbers the classes from 0."""
    table, levels, ordered = coded(X, y, X_test)
    settings = f"""
        rows <- {len(y)}; repeats <- {repeats}; options <- list({options})
        levels <- list({", ".join(f"{name} = {count}" for name, count in levels.items())})
        ordered <- c({json.dumps(ordered)[1:-1]})
    """
    files = {"run.R": C50, "options.R": settings, "table.csv": table.to_csv(index=False)}
    return run(["Rscript", "run.R"], files)


def weka(X, y, X_test, learner, repeats=1):
    """`learner` is `trees.J48` or `rules.PART`."""
    if not WEKA.exists():
        pytest.skip("Weka is not installed")
    table, levels, _ = coded(X, y, X_test)
    kinds = {name: f"{{{','.join(map(str, range(count)))}}}" for name, count in levels.items()}
    header = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in table)
    rows = table.to_csv(index=False, header=False, na_rep="?")
    arguments = [f"weka.classifiers.{learner}", str(len(y)), str(repeats)]
    files = {"Run.java": J48, "table.arff": f"@relation table\n{header}@data\n{rows}"}
    return run(["java", "-cp", str(WEKA), "Run.java", *arguments], files)
