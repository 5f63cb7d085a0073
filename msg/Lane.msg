# One lane line.

uint8 MARKING_UNKNOWN=0
uint8 MARKING_SOLID=1
uint8 MARKING_DASHED=2

uint8 COLOR_UNKNOWN=0
uint8 COLOR_WHITE=1
uint8 COLOR_YELLOW=2

uint32 id           # stays the same while the line is tracked
int8 position       # 1 and -1 bound the vehicle's lane on the left and right; 2 and -2 are next
float32 confidence  # 0 to 1
bool observed       # false while the line is only predicted, or shows no paint
uint8 marking
uint8 color
float32[] points    # the fitted polyline in source pixels, near to far: u0, v0, u1, v1, ...
bool curve_valid
LaneCurve curve
