// The program whose compile time, start-up time and memory are measured.

#include <iostream>

#include "library.h"

int main() {
  std::cout << lib::ones({2, 3}) * 2.5 << std::endl;
  // Stays alive until its peak memory has been read.
  std::cin.get();
}
