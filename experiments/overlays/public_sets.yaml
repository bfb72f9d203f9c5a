# One set of class names for CrohnIPI, Capsule Vision 2024, Kvasir-Capsule, WCEBleedGen and Galar. Add it when you join
# any of them, or to test a model of one on another. An entry for a class that the data lacks is passed over.
data:
  label_map:
    # Capsule Vision's names, in whichever letter case a set has them
    Normal: Normal
    Angioectasia: Angioectasia
    Bleeding: Bleeding
    Erosion: Erosion
    Erythema: Erythema
    Lymphangiectasia: Lymphangiectasia
    Polyp: Polyp
    Ulcer: Ulcer
    Foreign Body: null  # no lesion of the mucosa, and no normal frame either
    # CrohnIPI
    N: Normal
    E: Erythema
    AU: Erosion
    U3-10: Ulcer
    U>10: Ulcer
    O: Oedema
    S: Stenosis
    # Kvasir-Capsule, whose label table and split files differ
    Normal clean mucosa: Normal
    Angiectasia: Angioectasia
    Blood - fresh: Bleeding
    Blood: Bleeding
    Blood - hematin: Hematin
    Erythematous: Erythema
    Foreign Bodies: null
    Pylorus: Pylorus
    Ileocecal valve: Ileocecal valve
    Ampulla of Vater: Ampulla of Vater
    Reduced Mucosal View: Reduced view
    # WCEBleedGen
    non-bleeding: Normal
    # Galar
    active bleeding: Bleeding
    hematin: Hematin
    lymphangioectasis: Lymphangiectasia
    reduced view: Reduced view
