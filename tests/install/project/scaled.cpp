#include <iostream>

float scaled(float value, int by);

int main()
{
    std::cout << scaled(1.5F, 4) << '\n';
}
