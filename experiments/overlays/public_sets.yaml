# One set of class names for CrohnIPI, Kvasir-Capsule, Capsule Vision 2024 and Galar. Add it when you join them.
data:
  label_map:
    N: Normal
    E: Erythema
    AU: Erosion
    U3-10: Ulcer
    U>10: Ulcer
    O: Oedema
    S: Stenosis
    Foreign Body: null
