// Runs the engine where there is no Python. Each input is a file of raw bytes
// in the working folder.
#include <fstream>
#include <iostream>
#include <iterator>

#include "../vanilla_transformer/engine/native/library.cpp"

using namespace engine;

template <class T>
std::vector<T> read(const char* name) {
  std::ifstream file(name, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

const float* weight(const char* name, Index, Index) {
  static std::vector<float> values;
  return (values = read<float>(name)).data();
}

// For each instruction set, a line: its name, the log-probabilities of copying
// the text, and its translation.
int main() {
  const auto ids = read<int32_t>("text");
  const Tokens text{ids.data(), size_of(ids)};
  const Settings settings = read<Settings>("settings")[0];
  char message[kMessageSize];
  for (Index rank = 0; engine_kernels(rank); ++rank) {
    Model* model;
    Job job{&text, 1, 1, 2, {0}};
    std::vector<float> log_probs(ids.size());
    std::vector<double> found(3 + ids.size());
    float *output = log_probs.data(), *attention = nullptr;
    if (engine_load(message, read<Shape>("shape").data(), rank, weight, &model) ||
        engine_force(message, model, &job, &settings, &text, nullptr, 0, &output, &attention, false) ||
        engine_search(message, model, &job, &settings, &text.count, found.data(), size_of(found))) {
      return 1;
    }
    std::cout << engine_kernels(rank);
    for (float value : log_probs) std::cout << ' ' << value;
    for (Index i = 0; i < found[0]; ++i) std::cout << ' ' << found[3 + i];
    std::cout << '\n';
  }
}
