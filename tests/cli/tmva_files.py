"""Writes TMVA weights files with random weights, and evaluates any such file in float64."""

import io
import xml.etree.ElementTree as ET

import numpy as np

ACTIVATIONS = [
    lambda x: x,
    lambda x: np.maximum(x, 0),
    lambda x: 1 / (1 + np.exp(-x)),
    np.tanh,
    np.abs,
    lambda x: x / (1 + np.abs(x)),
    lambda x: np.exp(-x * x),
    np.tanh,
]
NORM_FIGURES = ("Training-mu", "Training-variance", "Gamma", "Beta")


def child(parent, tag, **attributes):
    return ET.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})


def add_matrix(parent, tag, values):
    rows, columns = values.shape
    text = " ".join(f"{value:.9g}" for value in values.astype(np.float32).flat)
    child(parent, tag, Rows=rows, Columns=columns).text = text


def matrix(element):
    shape = int(element.get("Rows")), int(element.get("Columns"))
    return np.array(element.text.split(), float).reshape(shape)


class WeightsFile:
    """Each method adds to the file, and gives it back."""

    def __init__(self, shape, task="Classification", outputs=1, names=None):
        self.random = np.random.default_rng(1)
        self.names = names or [f"x{i}" for i in range(np.prod(shape))]
        self.targets = [f"t{i}" for i in range(outputs)] if task == "Regression" else []
        self.root = ET.Element("MethodSetup", Method="DL::test")
        child(child(self.root, "GeneralInfo"), "Info", name="AnalysisType", value=task)
        self.options = child(self.root, "Options")
        variables = child(self.root, "Variables", NVar=len(self.names))
        for name in self.names:
            child(variables, "Variable", Expression=name, Label=name, Type="F")
        if task == "Multiclass":
            classes = child(self.root, "Classes", NClass=outputs)
            for index in range(outputs):
                child(classes, "Class", Name=f"kind{index}", Index=index)
        targets = child(self.root, "Targets", NTrgt=len(self.targets))
        for name in self.targets:
            child(targets, "Target", Expression=name, Label=name)
        self.transforms = child(self.root, "Transformations")
        loss, output = {"Classification": "CS", "Multiclass": "SM", "Regression": "RI"}[task]
        sizes = dict(zip(("InputDepth", "InputHeight", "InputWidth"), shape))
        self.layers = child(self.root, "Weights", LossFunction=loss, OutputFunction=output, **sizes)
        self.layers.attrib.update(Initialization="X", Regularization="0", WeightDecay="0")

    def top(self):
        """The shape of one event after the layers so far."""
        return run_layers(self.layers, np.zeros((1, len(self.names)))).shape[1:]

    def weighted(self, tag, rows, columns, **attributes):
        layer = child(self.layers, tag, **attributes)
        add_matrix(layer, "Weights", self.random.normal(size=(rows, columns)) / columns**0.5)
        add_matrix(layer, "Biases", self.random.normal(size=(rows, 1)) / 4)
        return self

    def conv(self, depth, kernel, stride=(1, 1), padding=(0, 0), activation=1):
        names = "FilterHeight FilterWidth StrideRows StrideCols PaddingHeight PaddingWidth"
        window = dict(zip(names.split(), (*kernel, *stride, *padding)))
        columns = self.top()[0] * kernel[0] * kernel[1]
        return self.weighted(
            "ConvLayer", depth, columns, Depth=depth, ActivationFunction=activation, **window
        )

    def dense(self, width, activation=0):
        columns = int(np.prod(self.top()))
        return self.weighted(
            "DenseLayer", width, columns, Width=width, ActivationFunction=activation
        )

    def pool(self, kernel, stride):
        names = ("FilterHeight", "FilterWidth", "StrideRows", "StrideCols")
        child(self.layers, "MaxPoolLayer", **dict(zip(names, (*kernel, *stride))))
        return self

    def reshape(self, *shape):
        """Flattens, unless given a shape."""
        sizes = dict(zip(("Depth", "Height", "Width"), shape or (1, 1, 1)))
        child(self.layers, "ReshapeLayer", Flattening=int(not shape), **sizes)
        return self

    def batch_norm(self):
        count = self.top()[0] if len(self.layers) else len(self.names)
        layer = child(self.layers, "BatchNormLayer", Momentum=-1, Epsilon=1e-4)
        for name in NORM_FIGURES:
            add_matrix(layer, name, self.random.uniform(0.5, 1.5, (1, count)))
        return self

    def transform(self, name, selected, **attributes):
        transform = child(self.transforms, "Transform", Name=name, **attributes)
        inputs = child(child(transform, "Selection"), "Input")
        for label in selected:
            kind = "Target" if label in self.targets else "Variable"
            child(inputs, "Input", Type=kind, Label=label, Expression=label)
        return transform

    def normalize(self, ranges, mode="UseOffset"):
        """`ranges` lists (name, low, high)."""
        transform = self.transform("Normalize", [r[0] for r in ranges], UseOffsetOrNot=mode)
        for spread in (7, 1):  # only the last class counts
            block = child(child(transform, "Class"), "Ranges")
            for index, (_, low, high) in enumerate(ranges):
                child(block, "Range", Index=index, Min=low * spread, Max=high * spread)
        return self

    def decorrelate(self, selected):
        transform = self.transform("Decorrelation", selected)
        for _ in range(2):
            add_matrix(transform, "Matrix", self.random.normal(size=(len(selected),) * 2))
        return self

    def write(self, path):
        self.layers.set("NetDepth", str(len(self.layers)))
        ET.ElementTree(self.root).write(path, encoding="utf-8", xml_declaration=True)
        return path


def windows(layer, x):
    """[events, channels, rows, columns, filter rows, filter columns]"""
    pads = [(int(layer.get(key, 0)),) * 2 for key in ("PaddingHeight", "PaddingWidth")]
    kernel = int(layer.get("FilterHeight")), int(layer.get("FilterWidth"))
    views = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), *pads]), kernel, (2, 3)
    )
    return views[:, :, :: int(layer.get("StrideRows")), :: int(layer.get("StrideCols"))]


def run_layer(layer, x):
    if layer.tag == "MaxPoolLayer":
        return windows(layer, x).max((4, 5))
    if layer.tag == "ReshapeLayer":
        shape = [int(layer.get(key)) for key in ("Depth", "Height", "Width")]
        return x.reshape(len(x), *([-1] if layer.get("Flattening") == "1" else shape))
    if layer.tag == "BatchNormLayer":
        figures = [matrix(layer.find(name))[0] for name in NORM_FIGURES]
        if x.ndim == 4 and len(figures[0]) == x.shape[1]:
            channels, height, width = x.shape[1:]
            stored = np.arange(x[0].size).reshape(height, width, channels).transpose(2, 0, 1)
            figures = [figure[stored // (height * width)] for figure in figures]
        mean, variance, gamma, beta = figures
        return gamma * (x - mean) / np.sqrt(variance + float(layer.get("Epsilon"))) + beta
    weights, biases = matrix(layer.find("Weights")), matrix(layer.find("Biases"))
    activate = ACTIVATIONS[int(layer.get("ActivationFunction"))]
    if layer.tag == "DenseLayer":
        return activate(x.reshape(len(x), -1) @ weights.T + biases[:, 0])
    views = windows(layer, x)
    filters = weights.reshape(len(weights), x.shape[1], *views.shape[4:])
    return activate(np.einsum("ncyxij,dcij->ndyx", views, filters) + biases[:, :, None])


def run_layers(network, events):
    shape = [int(network.get(key)) for key in ("InputDepth", "InputHeight", "InputWidth")]
    x = events.reshape(len(events), *shape)
    for layer in network:
        x = run_layer(layer, x)
    return x


def ranges_of(transform):
    """Gives each selected label with the middle and half the width of its range."""
    labels = [entry.get("Label") for entry in transform.find("Selection/Input")]
    for label, limits in zip(labels, transform.findall("Class")[-1].find("Ranges")):
        low, high = (float(np.float32(limits.get(key))) for key in ("Min", "Max"))
        if transform.get("UseOffsetOrNot") == "NoOffset":
            yield label, 0, max(abs(low), abs(high))
        else:
            yield label, (low + high) / 2, (high - low) / 2


def evaluate(path, events):
    """What TMVA::Reader answers."""
    root = ET.parse(path).getroot()
    names = [variable.get("Label") for variable in root.iter("Variable")]
    targets = [target.get("Label") for target in root.iter("Target")]
    transforms = root.findall("Transformations/Transform")
    x = events.astype(np.float32).astype(float)
    for transform in transforms:
        raw = x.copy()
        if transform.get("Name") == "Decorrelation":
            columns = [names.index(e.get("Label")) for e in transform.find("Selection/Input")]
            x[:, columns] = raw[:, columns] @ matrix(transform.findall("Matrix")[-1]).T
            continue
        for label, middle, half in ranges_of(transform):
            if label in names:
                x[:, names.index(label)] = (raw[:, names.index(label)] - middle) / half
    y = run_layers(root.find("Weights"), x)
    output = root.find("Weights").get("OutputFunction")
    if output == "S":
        return ACTIVATIONS[2](y[:, :1])
    if output == "M":
        return np.exp(y) / np.exp(y).sum(1, keepdims=True)
    for transform in reversed(transforms):
        for label, middle, half in ranges_of(transform) if transform.findall("Class") else ():
            if label in targets:
                y[:, targets.index(label)] = y[:, targets.index(label)] * half + middle
    return y


def write_table(path, values, header=None):
    text = ",".join(header) if header else ""
    np.savetxt(path, values, "%.9g", ",", header=text, comments="", encoding="utf-8")
    return path


def outputs_of(text, count):
    """The network's outputs, which are the last columns of a prediction."""
    return np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1, ndmin=2, comments=None,
                      usecols=range(-count, 0), quotechar='"')  # fmt: skip


def assert_predicts(lacenet, model, table, expected, *flags):
    """Gives what the program wrote to standard error."""
    done = lacenet("predict", model, table, *flags)
    found = outputs_of(done.stdout, expected.shape[1])
    assert found.shape == expected.shape
    assert np.max(np.abs(found - expected) / np.maximum(1, np.abs(expected))) <= 1e-5
    return done.stderr
