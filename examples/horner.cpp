// Run in a folder from `verify export`. It reads A.mtx, X.mtx and C.mtx, and prints Y as text.
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

static std::ifstream body(const char* name) {
  std::ifstream file(name);
  for (std::string line; file.peek() == '%';) std::getline(file, line);
  return file;
}

// Matrix Market arrays run down each column in turn.
static std::vector<double> dense(const char* name, long& rows, long& columns) {
  std::ifstream file = body(name);
  file >> rows >> columns;
  std::vector<double> values(rows * columns);
  for (long j = 0; j < columns; ++j)
    for (long i = 0; i < rows; ++i) file >> values[i * columns + j];
  return values;
}

struct Entry { long row, column; double value; };

int main() {
  long n, q, stacked, count;
  const std::vector<double> x = dense("X.mtx", n, q), c = dense("C.mtx", stacked, q);
  std::ifstream file = body("A.mtx");
  file >> n >> n >> count;
  std::vector<Entry> a(count);
  for (Entry& entry : a) file >> entry.row >> entry.column >> entry.value;

  std::vector<double> y(n * q);
  for (long k = stacked / q - 1; k >= 0; --k) {
    std::vector<double> next(n * q);
    for (const Entry& e : a)
      for (long j = 0; j < q; ++j) next[(e.row - 1) * q + j] += e.value * y[(e.column - 1) * q + j];
    for (long i = 0; i < n * q; ++i)
      for (long j = 0; j < q; ++j) next[i] += x[i / q * q + j] * c[(k * q + i % q) * q + j];
    y.swap(next);
  }
  for (long i = 0; i < n * q; ++i) std::printf("%.17g%c", y[i], (i + 1) % q ? ' ' : '\n');
}
