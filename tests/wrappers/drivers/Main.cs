// Calls each generated class. `models.py` has the lines that it must print.

using System;
using System.Collections.Generic;
using System.Linq;

static byte[] Rgba(int width, int height) =>
    (from y in Enumerable.Range(0, height)
     from x in Enumerable.Range(0, width)
     from level in new[] { (7 * x + 3 * y) % 100, (x * x + y) % 256, x * y % 200, x + y == 3 ? 51 : 255 }
     select (byte)level).ToArray();

static void Show<T>(string name, IEnumerable<T> numbers) => Console.WriteLine($"{name} {string.Join(" ", numbers)}");

static IEnumerable<float> Flat(Detector.Outputs outputs) =>
    outputs.Boxes.SelectMany(box => new[] { box.Label.Length, box.Confidence, box.Left, box.Top, box.Width, box.Height });

static void Fails(Action call)
{
    try { call(); }
    catch (ArgumentException error) { Console.WriteLine($"error {error.Message}"); }
}

var photo = Rgba(61, 47);
using var classifier = Classifier.Load("models/Classifier.onnx");
var classes = classifier.Predict(new Classifier.Picture(61, 47, photo));
Show("label", classes.ClassLabel.Select(unit => (int)unit));
Show("probabilities", new[] { "class", classes.ClassLabel, "__proto__" }.Select(label => classes.ClassLabelProbs[label]));

using var detector = Detector.Load("models/Detector.onnx");
var scene = new Detector.Picture(61, 47, photo);
Show("boxes", Flat(detector.Predict(scene)));
Show("surer", Flat(detector.Predict(scene, confidenceThreshold: 0.5f)));
Show("none", Flat(detector.Predict(scene, confidenceThreshold: 0.99f)));

using var style = Style.Load("models/Style.onnx");
using var bytes = StyleBytes.Load("models/StyleBytes.onnx");
Show("style", style.Predict(new Style.Picture(8, 8, Rgba(8, 8))).Stylized.Rgba);
Show("bytes", bytes.Predict(new StyleBytes.Picture(61, 47, photo)).Stylized.Rgba);

var tokens = new[] { 7, 61, 23 };
using var decoder = Decoder.Load("models/Decoder.onnx");
using var state = decoder.MakeState();
Show("logits", tokens.Select((token, position) => decoder.Predict(position, token, state)).ToList().Last().Logits.Data);
using var halves = Halves.Load("models/Halves.onnx");
using var narrow = halves.MakeState();
Show("halves", tokens.Select((token, position) => halves.Predict(position, token, narrow)).ToList().Last().Logits.Data);

using var odd = Odd.Load("models/Odd.onnx");
var vector = new Odd.Tensor<float>(new[] { 1f, 2f, 3f }, 3);
Show("ways", odd.Predict(class2: vector, state2: 2).Output3Ways.Data);
Show("default", odd.Predict(vector, 2).Outputs2.Data.Select(Convert.ToInt32));
Show("given", odd.Predict(vector, 2, myBias: new[] { -1f, 3f }).Outputs2.Data.Select(Convert.ToInt32));

Fails(() => style.Predict(new Style.Picture(61, 47, photo)));
Fails(() => odd.Predict(new Odd.Tensor<float>(new float[5], 5), 2));
Fails(() => odd.Predict(vector, 2, new float[1]));
