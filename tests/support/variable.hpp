#pragma once

#include <cstdlib>
#include <string>

namespace rig {

/// Sets an environment variable for as long as it lives. No other thread may be running.
class variable {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  variable(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  ~variable() { unsetenv(name_); }
  // NOLINTEND(concurrency-mt-unsafe)

  variable(const variable&) = delete;
  variable& operator=(const variable&) = delete;

 private:
  const char* name_;
};

}  // namespace rig
